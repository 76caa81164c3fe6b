"""Private. Answers what lies under each pixel, at a cost that follows the pixels."""
