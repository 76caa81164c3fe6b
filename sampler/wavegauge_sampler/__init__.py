"""Where new traces come from: the simulator, hardware capture and counter planning."""
