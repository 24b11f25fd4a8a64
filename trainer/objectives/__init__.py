"""The training objectives, each a small file that turns a clean batch into a `Task`."""
