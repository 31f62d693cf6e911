"""The number systems that a tape runs on, besides Arb's balls."""
