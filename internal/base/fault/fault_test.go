package fault

import (
	"errors"
	"fmt"
	"io"
	"testing"
)

func TestErrorSurvivesWrapping(t *testing.T) {
	cause := New(Full, "durable %q", "a\nb")
	wrapped := fmt.Errorf("publish: %w", cause)
	if !errors.Is(wrapped, Full) || errors.Is(wrapped, Limit) || From(wrapped, Protocol) != cause {
		t.Errorf("%v has lost its code", wrapped)
	}
	if want := `full: durable "a\nb"`; cause.Error() != want {
		t.Errorf("got %s, want %s", cause, want)
	}
}

func TestFromOtherErrors(t *testing.T) {
	if got := From(io.EOF, Disconnected); *got != (Error{Disconnected, "EOF"}) {
		t.Errorf("From(EOF) = %v", got)
	}
	if got := From(nil, Disconnected); got != nil {
		t.Errorf("From(nil) = %v", got)
	}
}

func TestCodesHaveDistinctNames(t *testing.T) {
	owners := map[string]Code{}
	for code := range Code(100) {
		if other, taken := owners[code.Error()]; taken {
			t.Errorf("codes %d and %d are both %q", other, code, code)
		}
		owners[code.Error()] = code
	}
}

// A client that came back after these would fight for its name or guess on.
func TestFinalCodesAreNotRetried(t *testing.T) {
	for code, want := range map[Code]bool{
		TakenOver: false, NameOwned: false, Unauthenticated: false, Kicked: false,
		Unavailable: true, Timeout: true, Disconnected: true,
	} {
		if code.Retryable() != want {
			t.Errorf("%v: Retryable = %v", code, !want)
		}
	}
}
