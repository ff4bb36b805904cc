-- Each model's method with the most delegate calls, if those are many. A few breaks are usual, and cost little.
SELECT path, max(calls) AS calls, arg_max(graph, calls) AS graph
FROM (SELECT path, graph, sum(calls) AS calls FROM delegates GROUP BY ALL HAVING sum(calls) >= 10)
GROUP BY path
