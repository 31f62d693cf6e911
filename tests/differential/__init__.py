"""Seeded random models, each written as text for bayessym and as NumPy for an oracle that shares no code with it.

    terms, laws, observations     the parts of a model, each in both writings
    model, networks, parametric   a model, and the generators that put one together
    samples, maxima               the oracles: weighted draws, a quadrature grid, and a search for the highest point
    questions                     each kind of question, with what the oracle expects of it
    cases                         from a seed to a model and its questions
    readings, judge               from bayessym's answer to floats, and from those to a verdict

Only `judge` imports bayessym. A new kind of question is one function in `questions`.
"""
