"""From ground rules to the cheapest plan, or to a greedy one."""
