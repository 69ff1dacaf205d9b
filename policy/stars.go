package policy

import "strings"

// MatchStars matches text against a pattern in which "*" is any run of characters. It never goes back.
func MatchStars(pattern, text string) bool {
	start, pattern, more := strings.Cut(pattern, "*")
	text, ok := strings.CutPrefix(text, start)
	if !more {
		return ok && text == ""
	}
	for ok {
		var literal string
		if literal, pattern, more = strings.Cut(pattern, "*"); !more {
			return strings.HasSuffix(text, literal)
		}
		_, text, ok = strings.Cut(text, literal)
	}
	return false
}

// An effort is what is left of the work that one decision may take, in bytes compared. A repository can write rules
// that no index tells apart, and the host would otherwise compare each with all of a long command or path.
type effort int64

// spend takes what it costs at most to match a pattern of so many parts against a text, and reports whether that was left.
func (e *effort) spend(parts, size int) bool {
	const overhead = 16
	*e -= effort(parts+1) * effort(size+overhead)
	return *e >= 0
}
