-- Each rule's use, over all versions of its flow. A run counts once.
WITH hits AS (
    SELECT flow, node, count(DISTINCT run_id) AS hits, max(ts) AS last_hit
    FROM stored.events WHERE type = 'condition.met' AND kind = 'Rule' GROUP BY ALL
), overruled AS (
    SELECT rule.flow, rule.node, rule.run_id
    FROM decisions AS rule JOIN decisions AS person USING (run_id)
    WHERE rule.source = 'rule' AND person.source = 'person' AND person.stands
      AND person.replaces = rule.outcome AND person.outcome <> rule.outcome
    QUALIFY rule.seq = max(rule.seq) OVER (PARTITION BY rule.run_id)
)
SELECT flow, node, hits, last_hit, coalesce(overrides, 0)
FROM hits LEFT JOIN (SELECT flow, node, count(*) AS overrides FROM overruled GROUP BY ALL) USING (flow, node)
