"""The ways to run a `plan.fold` in parallel: by logs, by owner, by partition, by copies, by atomics and by a tree."""
