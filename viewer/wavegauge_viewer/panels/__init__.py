"""Private. The tables, charts and text beside the timeline; `tabs` lists them."""
