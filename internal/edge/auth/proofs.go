package auth

import (
	"crypto/pbkdf2"
	"crypto/sha256"
	"errors"
	"io/fs"
	"os"
	"slices"
)

// A proof shows that a password once matched a hash, and is about a hundred times
// quicker to check. Proofs outlive the process, so that thousands of users can
// return after a restart without thousands of bcrypt checks.
//
// The salt is the whole hash, which only the configuration holds. So the file
// alone allows no guessing at all, and the configuration alone only at bcrypt's
// pace. The file is a cache: if it is lost or damaged, logons are merely slower.
//
//	record: hash ID (16 bytes) | PBKDF2-SHA256(password, hash) (32 bytes)
type (
	hashID [16]byte
	proof  [32]byte
)

const (
	proofRounds = 2048
	recordBytes = len(hashID{}) + len(proof{})
)

func (h Hash) id() hashID {
	sum := sha256.Sum256([]byte(h.Text()))
	return hashID(sum[:])
}

func (h Hash) prove(password string) (proof, error) {
	key, err := pbkdf2.Key(sha256.New, password, []byte(h.Text()), proofRounds, len(proof{}))
	if err != nil {
		return proof{}, err
	}
	return proof(key), nil
}

func readProofs(path string) (map[hashID]proof, error) {
	data, err := os.ReadFile(path)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	proofs := map[hashID]proof{}
	for record := range slices.Chunk(data, recordBytes) {
		if len(record) == recordBytes {
			proofs[hashID(record)] = proof(record[len(hashID{}):])
		}
	}
	return proofs, nil
}

// writeProofs replaces the file, which also drops a torn record at its end.
func writeProofs(path string, proofs map[hashID]proof) error {
	if len(proofs) == 0 {
		if err := os.Remove(path); !errors.Is(err, fs.ErrNotExist) {
			return err
		}
		return nil
	}
	data := make([]byte, 0, len(proofs)*recordBytes)
	for id, p := range proofs {
		data = append(append(data, id[:]...), p[:]...)
	}
	if err := os.WriteFile(path+".new", data, 0o600); err != nil {
		return err
	}
	return os.Rename(path+".new", path)
}

func appendProof(path string, id hashID, p proof) error {
	f, err := os.OpenFile(path, os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o600)
	if err != nil {
		return err
	}
	_, err = f.Write(append(id[:], p[:]...))
	return errors.Join(err, f.Close())
}
