package auth

import (
	"errors"
	"fmt"
	"regexp"
	"strings"

	"golang.org/x/crypto/bcrypt"
)

// A Hash is a password's bcrypt hash. However it is formatted or logged, it shows
// nothing; Text is the only way to read it.
type Hash struct{ text *string }

// Bounds on the work in a hash, as a power of two. Beyond MaxCost, one logon
// would take many seconds.
const (
	MinCost     = bcrypt.MinCost
	DefaultCost = 10
	MaxCost     = 16
)

// maxPasswordBytes is all that bcrypt reads.
const maxPasswordBytes = 72

// HashPassword returns a freshly salted hash.
func HashPassword(password string, cost int) (Hash, error) {
	if err := checkPassword(password); err != nil {
		return Hash{}, err
	}
	if cost < MinCost || cost > MaxCost {
		return Hash{}, fmt.Errorf("the cost must be from %d to %d", MinCost, MaxCost)
	}
	text, err := bcrypt.GenerateFromPassword([]byte(password), cost)
	if err != nil {
		return Hash{}, fmt.Errorf("hash the password: %w", err)
	}
	return Hash{new(string(text))}, nil
}

// checkPassword refuses what bcrypt would not tell apart from another password.
func checkPassword(password string) error {
	switch {
	case password == "":
		return errors.New("the password is empty")
	case len(password) > maxPasswordBytes:
		return fmt.Errorf("the password is longer than %d bytes", maxPasswordBytes)
	case strings.Contains(password, "\x00"):
		return errors.New("the password contains a zero byte")
	}
	return nil
}

var hashPattern = regexp.MustCompile(`^\$2[aby]\$\d\d\$[./A-Za-z0-9]{53}$`)

// ParseHash reads a hash. Its errors never repeat the text, which may be a
// password put in the wrong place.
func ParseHash(text string) (Hash, error) {
	text = strings.TrimSpace(text)
	if !hashPattern.MatchString(text) {
		return Hash{}, errors.New("not a bcrypt hash; use the whole output of callsign passwd")
	}
	if cost, err := bcrypt.Cost([]byte(text)); err != nil || cost > MaxCost {
		return Hash{}, fmt.Errorf("the hash's cost must be from %d to %d", MinCost, MaxCost)
	}
	return Hash{&text}, nil
}

// Text returns the hash as the configuration holds it.
func (h Hash) Text() string {
	if h.text == nil {
		return ""
	}
	return *h.text
}

func (h Hash) matches(password string) bool {
	return bcrypt.CompareHashAndPassword([]byte(h.Text()), []byte(password)) == nil
}
