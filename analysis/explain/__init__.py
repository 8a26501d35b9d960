"""Why a plan is as it is: causes, regret and ranking."""
