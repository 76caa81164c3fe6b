"""A discrete-event model of the workgroup dispatcher."""
