from farshore.learners import Candidate, register_candidate

stumps = {"method": "trees", "trees.kind": "boosted", "trees.leaves": 2, "trees.rounds": 200}
register_candidate("table", Candidate("stumps", stumps, cost=2, most_rows=100_000, most_columns=500))
