"""Projects, documents and scheduling, behind the API that the server and the commands share."""
