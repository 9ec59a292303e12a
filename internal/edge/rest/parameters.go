package rest

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/callsign-mq/callsign/internal/base/api"
	"github.com/callsign-mq/callsign/internal/base/fault"
	"github.com/callsign-mq/callsign/internal/base/limit"
	"github.com/callsign-mq/callsign/internal/base/notation"
	"github.com/callsign-mq/callsign/internal/base/textfile"
	"github.com/callsign-mq/callsign/internal/core/channel"
	"github.com/callsign-mq/callsign/internal/edge"
)

const (
	maxFormBytes = 16 << 20 // enough for the receipts of the largest fetch
	defaultMax   = 100
	maxTimeout   = 10 * time.Minute
)

// parameters are all that any route takes.
type parameters struct {
	name     string
	call     channel.Call
	seq      channel.Seq
	max      int
	timeout  time.Duration
	receipts []string
	from     string
	envelope bool // messages come and go in the envelope form
	reason   string
	ttl      time.Duration
	delay    *time.Duration
	due      int64
	delete   bool
}

// readBody returns the body as UTF-8, whatever its byte order mark says.
func (x *exchange) readBody(most int) ([]byte, *fault.Error) {
	extra := 2 * limit.MessageBytes
	if x.envelope || x.route.form { // all of it is decoded before any is used
		extra = most
	}
	body, refusal := edge.TransferOf(x.r).ReadBody(most, extra)
	if refusal != nil {
		return nil, refusal
	}
	if !bytes.HasPrefix(body, []byte("\xff\xfe")) && !bytes.HasPrefix(body, []byte("\xfe\xff")) {
		return bytes.TrimPrefix(body, []byte("\ufeff")), nil // which spares a copy
	}
	text, err := io.ReadAll(textfile.Decode(bytes.NewReader(body)))
	if err != nil {
		return nil, fault.New(fault.BadRequest, "cannot read the request's body: %v", err)
	}
	return text, nil
}

// readParameters refuses one that it does not know: a misspelled seq or type
// would otherwise cost the caller its guarantee in silence.
func (x *exchange) readParameters() *fault.Error {
	edge.TransferOf(x.r).LimitWrites()
	query := x.r.URL.RawQuery
	if x.route.form {
		body, err := x.readBody(maxFormBytes)
		if err != nil {
			return err
		}
		query += "&" + string(bytes.TrimSpace(body))
	}
	values, err := url.ParseQuery(query)
	if err != nil {
		return fault.New(fault.BadRequest, "the parameters are not URL-encoded: %v", err)
	}
	x.max, x.call.Durable = defaultMax, x.r.PathValue("durable")
	for key, list := range values {
		switch {
		case key == "_": // what some libraries add to get past caches
		case !slices.Contains(x.route.parameters, key):
			return fault.New(fault.BadRequest, "there is no parameter %.40q; this call takes %s", key, cmp.Or(strings.Join(x.route.parameters, ", "), "none"))
		case key == "receipt":
			if err := x.addReceipts(list); err != nil {
				return err
			}
		case len(list) > 1 || key == "name" && values.Has("client_id"):
			return fault.New(fault.BadRequest, "%s is given twice", key)
		case key == "timeout" && x.r.Method == http.MethodGet && isNegative(list[0]): // eFTL's call has a least wait
		default:
			if err := x.set(key, list[0]); err != nil {
				return fault.New(fault.BadRequest, "%s is %.40q; %v", key, list[0], err)
			}
		}
	}
	return nil
}

// addReceipts takes values with commas between receipts.
func (p *parameters) addReceipts(values []string) *fault.Error {
	for _, value := range values {
		for text := range strings.SplitSeq(value, ",") {
			text = strings.TrimSpace(text)
			switch {
			case text == "":
			case len(p.receipts) == limit.Window:
				return errTooManyReceipts
			default:
				p.receipts = append(p.receipts, text)
			}
		}
	}
	return nil
}

func (p *parameters) set(key, value string) error {
	switch key {
	case "name", "client_id":
		p.name = value
	case "type":
		p.call.Type = api.DurableType(value)
	case "key":
		p.call.Key = value
	case "matcher":
		p.call.Matcher = value
	case "reason":
		p.reason = strings.ToValidUTF8(value, "\uFFFD")
	case "envelope":
		return setFlag(&p.envelope, value)
	case "delete":
		return setFlag(&p.delete, value)
	case "ttl":
		return setDuration(&p.ttl, value)
	case "delay":
		p.delay = new(time.Duration)
		return setDuration(p.delay, value)
	case "due":
		due, err := notation.ParseDue(edge.RestorePlus(value), notation.Remote())
		if err != nil {
			return err
		}
		p.due = max(1, due.UnixMicro())
	case "from":
		p.from = value
	case "seq":
		n, err := strconv.ParseUint(value, 10, 61)
		p.seq = channel.Seq(n)
		if err != nil || n == 0 {
			return errors.New("expected a whole number from 1, below 2^61")
		}
	case "max":
		var err error
		p.max, err = strconv.Atoi(value)
		if err != nil || p.max < 1 || p.max > limit.Window {
			return fmt.Errorf("expected a whole number from 1 to %d", limit.Window)
		}
	case "timeout":
		if err := setDuration(&p.timeout, value); err != nil || p.timeout > maxTimeout {
			return fmt.Errorf("expected seconds, or a duration such as 500ms, of at most %v", maxTimeout)
		}
	}
	return nil
}

func isNegative(duration string) bool {
	size, negative := strings.CutPrefix(duration, "-")
	_, err := notation.ParseSeconds(size)
	return negative && err == nil
}

func setFlag(flag *bool, value string) (err error) {
	if *flag, err = strconv.ParseBool(value); err != nil {
		return errors.New("expected true or false")
	}
	return nil
}

func setDuration(d *time.Duration, value string) (err error) {
	*d, err = notation.ParseSeconds(value)
	return err
}

// eftlName is the name for eFTL's calls, which need none. A standard durable does.
func (x *exchange) eftlName() string {
	return cmp.Or(x.name, strings.TrimSuffix("rest-"+x.who.User, "-"))
}
