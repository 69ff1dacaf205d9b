new
reviewed
