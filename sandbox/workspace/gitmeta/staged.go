package gitmeta

import (
	"crypto/sha256"
	"fmt"
	"io"
)

// Staged sums up what an index stages. It leaves out the times and sizes, which even `git status` rewrites.
func Staged(index []byte) (sum [sha256.Size]byte, ok bool) {
	for _, format := range []Format{SHA1, SHA256} {
		records, link, err := parseIndex(string(index), int(format))
		if err != nil {
			continue
		}
		hash := sha256.New()
		for _, r := range records {
			_, _ = io.WriteString(hash, r.stat[24:28]+r.stat[statSize:]+r.path+"\x00")
			if r.flags != 0 {
				fmt.Fprintln(hash, r.flags)
			}
		}
		_, _ = io.WriteString(hash, link)
		return [sha256.Size]byte(hash.Sum(nil)), true
	}
	return sum, false
}
