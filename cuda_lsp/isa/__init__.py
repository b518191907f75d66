"""Pure: SASS and PTX as instructions."""
