"""Treatment over visits: outcome dynamics, beliefs, objectives, the solver, policies and simulation."""
