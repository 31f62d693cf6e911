"""Rules that remove unknowns exactly. Each returns the Step that explains it, and what no rule removes is an Area."""
