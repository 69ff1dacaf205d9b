package hostfile

import (
	"encoding/json"
	"fmt"

	"github.com/moby/sys/atomicwriter"

	"pier/internal/bounded"
)

// CheckVersion refuses a stored format that this pier does not read.
func CheckVersion(found, known int) error {
	if found != known {
		return fmt.Errorf("its format is version %d, and this pier reads version %d", found, known)
	}
	return nil
}

// ReadRecord decodes a JSON file of at most limit bytes, and checks that the record's field at version then holds known.
// Its errors name the file.
func ReadRecord[T any](path string, limit int64, record *T, version *int, known int) error {
	data, err := bounded.ReadFile(path, limit)
	if err != nil {
		return err
	}
	if err = json.Unmarshal(data, record); err == nil {
		err = CheckVersion(*version, known)
	}
	if err != nil {
		return fmt.Errorf("%s: %w", path, err)
	}
	return nil
}

// WriteRecord saves a record as JSON that only its owner can read. A reader finds the whole file or none.
func WriteRecord[T any](path string, record T) error {
	data, err := json.MarshalIndent(record, "", "  ")
	if err != nil {
		return err
	}
	return atomicwriter.WriteFile(path, append(data, '\n'), 0o600)
}
