"""A lab's records: subjects, weights, studies and corrections."""
