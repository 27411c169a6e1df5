"""Background jobs. One passes through three places, and the job table is its only record.

1. A request: `routes` has `service` insert a row, once `checks` finds no fault in it.
2. A `runner`, started by `supervisor` (embedded) or `broker` (Celery), claims the row through
   `leases`, hands the lease to its training `process`, and watches the budgets.
3. In that process, `trainer` makes an `attempt`, which calls the function that `kinds` names,
   such as `training`. Between jobs it runs the `warm_up`.
"""
