-- For each node of one version: the runs that reached it, and how each of them last left it.
with latest as (
    select path, run_id, arg_max(type, seq) as type
    from events
    where type in ('node.started', 'node.resumed', 'node.waiting',
                   'node.succeeded', 'node.failed', 'node.cancelled')
      and run_id in (select run_id from runs where version = ?)
    group by path, run_id
)
select
    path,
    count(*) as reached,
    count(*) filter (type = 'node.succeeded') as succeeded,
    count(*) filter (type = 'node.failed') as failed,
    count(*) filter (type = 'node.waiting') as waiting
from latest
group by path
