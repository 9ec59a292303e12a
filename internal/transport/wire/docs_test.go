package wire

import (
	"fmt"
	"strings"
	"testing"

	"github.com/callsign-mq/callsign/internal/base/fault"
	"github.com/callsign-mq/callsign/internal/testing/testkit"
)

func TestTheReferenceHasEveryFrameAndErrorCode(t *testing.T) {
	frames, codes, _ := strings.Cut(testkit.Page(t, testkit.Path("docs/protocol.md")), "## Error codes")
	for number := range blanks {
		if row := fmt.Sprintf("| %d | %s |", number, number); !strings.Contains(frames, row) {
			t.Errorf("no row %s", row)
		}
	}
	for code := range fault.Code(256) {
		defined := code.Error() != fmt.Sprint("error ", uint16(code))
		if listed := strings.Contains(codes, fmt.Sprintf("| %d |", code)); listed != defined {
			t.Errorf("code %d: defined %v, listed %v", code, defined, listed)
		}
	}
}
