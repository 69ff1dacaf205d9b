package workspace

// Approved calls read while the view shows the host's files in place of held changes.
// What pier acts on by itself, such as devcontainer.json, must not be what the sandbox has only proposed.
// The reads count as one, so each folder is looked through for links only once.
func (v *View) Approved(read func()) {
	v.approvedOnly, v.surveyed = true, map[string]bool{}
	defer func() { v.approvedOnly, v.surveyed = false, nil }()
	read()
}
