package channel

import (
	"time"

	"github.com/callsign-mq/callsign/internal/base/api"
	"github.com/callsign-mq/callsign/internal/core/access"
	"github.com/callsign-mq/callsign/internal/core/match"
)

// Persistence says what stands behind a channel.
type Persistence string

// The kinds of channel.
const (
	Persistent Persistence = "durable"
	EMS        Persistence = "ems"
	None       Persistence = "none"
)

// DefaultTemplate is the template for calls that name no type.
const DefaultTemplate = "default"

// Settings are one channel's rules, as the configuration gives them.
type Settings struct {
	Persistence     Persistence
	ImplicitLogon   bool
	AssignedNameTTL time.Duration
	Publish         Groups
	Subscribe       Groups
	Access          *access.Rules // if not nil, in place of those two
	Presence        bool
	// Templates is keyed by DefaultTemplate or by a Type.
	Templates map[string]Template
	// Durables are the static durables, by name.
	Durables map[string]Static
	// StaticNames leads from the name in a subscribe call to a static durable.
	StaticNames map[string]string
	// AllowDurables are the patterns, with * for any text, of which one must
	// admit a durable's full name on an ems channel.
	AllowDurables []string
}

// A Template makes dynamic durables.
type Template struct {
	Type api.DurableType
	Policy
}

// A Static is a durable that the configuration defines.
type Static struct {
	Type  api.DurableType
	Key   string         // shared and last-value only
	Match *match.Matcher // nil matches everything
	// Groups, if not nil, are the only ones that may attach, and they may empty it.
	Groups Groups
	Policy
}

// A Policy is a durable's configured options. Zero means no bound, but for AckWait and Retry,
// where it means the default. It is a map key, so it must stay comparable.
type Policy struct {
	AckWait       time.Duration // shared only
	MaxDeliveries int           // shared only
	Retry         Retry         // shared only
	MessageTTL    time.Duration
	IdleTTL       time.Duration // dynamic only
	MaxMessages   int
	DropOldest    bool // when full, instead of refusing the publisher
}

// DefaultAckWait is how long a member of a shared durable may be silent.
const DefaultAckWait = 30 * time.Second

// DefaultSettings returns the settings of a channel that is configured with
// nothing but its persistence.
func DefaultSettings(p Persistence) Settings {
	return Settings{
		Persistence:     p,
		AssignedNameTTL: 24 * time.Hour,
		AllowDurables:   []string{"*"},
		Templates: map[string]Template{
			DefaultTemplate:       {Type: api.Standard},
			string(api.Shared):    {Type: api.Shared, Policy: Policy{AckWait: DefaultAckWait}},
			string(api.LastValue): {Type: api.LastValue},
		},
	}
}
