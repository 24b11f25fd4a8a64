"""From a source's ids to a translation's."""
