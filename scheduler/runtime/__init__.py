"""`runscheduler`: the threads and processes that drive the engine."""
