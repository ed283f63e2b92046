from farshore.study.executor import Executor, PlannedRun, RunResult

Bench, Trial, Outcome = Executor, PlannedRun, RunResult
