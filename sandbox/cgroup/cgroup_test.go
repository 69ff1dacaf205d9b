package cgroup

import (
	"os"
	"strings"
	"testing"
	"testing/fstest"
)

func TestLimitsSwap(t *testing.T) {
	for names, want := range map[string]bool{
		"memory/memory.limit_in_bytes memory/memory.memsw.limit_in_bytes": true,
		"memory/memory.limit_in_bytes":                                    false,
		"user.slice/memory.max user.slice/memory.swap.max":                true,
		"user.slice/memory.max":                                           false,
		"cgroup.controllers":                                              true, // no group has been made yet
	} {
		root, files := t.TempDir(), fstest.MapFS{}
		for name := range strings.FieldsSeq(names) {
			files[name] = &fstest.MapFile{}
		}
		if err := os.CopyFS(root, files); err != nil || limitsSwap(root) != want {
			t.Errorf("with %s, want %v (%v)", names, want, err)
		}
	}
}
