def answer_latex(outcome, digits, named=False):
    return ""
