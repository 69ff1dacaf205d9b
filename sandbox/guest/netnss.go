//go:build linux

package guest

import (
	"bytes"
	"crypto/sha1"
	"encoding/asn1"
	"encoding/binary"
	"encoding/pem"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"pier/internal/bounded"
)

// Chromium reads no variable for its roots, only the NSS databases that a list in the home folder names.

const nssFile = "cert9.db"

// listForNSS adds the database in dir to that list, in place of an earlier one. The sandbox's own entries stay.
func listForNSS(home, dir string) error {
	folder := filepath.Join(home, ".pki/nssdb")
	// Chromium takes the newer place only while the older is missing.
	if newer := filepath.Join(home, ".local/share/pki/nssdb"); !isFolder(folder) && isFolder(newer) {
		folder = newer
	}
	file := filepath.Join(folder, "pkcs11.txt")
	old, err := bounded.ReadFile(file, 1<<20)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	const mark = "library=libsoftokn3.so\nname=pier sandbox\n"
	entries := slices.DeleteFunc(strings.Split(strings.TrimSpace(string(old)), "\n\n"), func(entry string) bool {
		return entry == "" || strings.HasPrefix(entry, mark)
	})
	entries = append(entries, mark+"parameters=configdir='sql:"+dir+"' flags=readOnly,noKeyDB,noModDB\n\n")
	list := []byte(strings.Join(entries, "\n\n"))
	if bytes.Equal(list, old) {
		return nil
	}
	return errors.Join(os.MkdirAll(folder, 0o700), os.WriteFile(file, list, 0o600))
}

func isFolder(path string) bool {
	info, err := os.Stat(path)
	return err == nil && info.IsDir()
}

// nssDatabase returns a database that trusts the first of the roots, which is pier's own, for TLS servers.
func nssDatabase(roots []byte) []byte {
	var certificate struct {
		Signed struct {
			Version                                      int `asn1:"optional,explicit,tag:0"`
			Serial, Algorithm, Issuer, Validity, Subject asn1.RawValue
		}
	}
	block, _ := pem.Decode(roots)
	if block == nil || len(block.Bytes) > sqlitePage/4 {
		return nil
	}
	if _, err := asn1.Unmarshal(block.Bytes, &certificate); err != nil {
		return nil
	}
	// A column is "a" and the number of a PKCS #11 attribute: class, on the token, private, label, issuer, serial
	// number; then a certificate's bytes, type and subject; then the trust for servers and the hash of what is trusted.
	const columns = "a0, a1, a2, a3, a81, a82, a11, a80, a101, ace536358, ace5363b4"
	const classCertificate, classTrust, typeX509, trustedIssuer = "\x00\x00\x00\x01", "\xce\x53\x43\x53", "\x00\x00\x00\x00", "\xce\x53\x43\x52"
	signed, hash := certificate.Signed, sha1.Sum(block.Bytes)
	shared := []string{"\x01", "\x00", "pier", string(signed.Issuer.FullBytes), string(signed.Serial.FullBytes)}
	return sqliteFile("nssPublic", columns,
		slices.Concat([]string{classCertificate}, shared, []string{string(block.Bytes), typeX509, string(signed.Subject.FullBytes), "", ""}),
		slices.Concat([]string{classTrust}, shared, []string{"", "", "", trustedIssuer, string(hash[:])}))
}

const sqlitePage = 4096

// sqliteFile returns a database of one table with an id, whose rows fit in one page. Each value is a blob, or NULL if it is empty.
func sqliteFile(table, columns string, rows ...[]string) []byte {
	const null, smallInteger, blob, text = 0, 1, 12, 13 // a value's type; the last two plus twice its length
	varint := func(to []byte, n int) []byte {
		if n >= 0x80 {
			to = append(to, 0x80|byte(n>>7))
		}
		return append(to, byte(n&0x7f))
	}
	file := make([]byte, 2*sqlitePage)
	// fill writes a leaf page, whose header is at head and whose rows grow down from its end.
	fill := func(page []byte, head int, rows [][]string, typeOf func(column int, value string) int) {
		top := len(page)
		for i, row := range rows {
			var types []byte
			for column, value := range row {
				types = varint(types, typeOf(column, value))
			}
			record := slices.Concat([]byte{byte(1 + len(types))}, types, []byte(strings.Join(row, "")))
			cell := append(varint(varint(nil, len(record)), i+1), record...)
			top -= copy(page[top-len(cell):], cell)
			binary.BigEndian.PutUint16(page[head+8+2*i:], uint16(top))
		}
		copy(page[head:], []byte{0x0d, 0, 0, 0, byte(len(rows)), byte(top >> 8), byte(top)})
	}
	copy(file, "SQLite format 3\x00\x10\x00\x01\x01\x00\x40\x20\x20")
	file[47], file[59] = 4, 1 // the schema's format, and UTF-8
	schema := []string{"table", table, table, "\x02", "CREATE TABLE " + table + " (id INTEGER PRIMARY KEY, " + columns + ")"}
	fill(file[:sqlitePage], 100, [][]string{schema}, func(column int, value string) int {
		if column == 3 { // the table's page
			return smallInteger
		}
		return text + 2*len(value)
	})
	for i := range rows {
		rows[i] = append([]string{""}, rows[i]...) // the id is the row's number
	}
	fill(file[sqlitePage:], 0, rows, func(_ int, value string) int {
		if value == "" {
			return null
		}
		return blob + 2*len(value)
	})
	return file
}
