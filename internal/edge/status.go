package edge

import (
	"net/http"

	"github.com/callsign-mq/callsign/internal/fault"
)

// HTTPStatus returns the status with which a refusal is sent over HTTP.
func HTTPStatus(code fault.Code) int {
	switch code {
	case fault.Unauthenticated:
		return http.StatusUnauthorized
	case fault.Forbidden, fault.NameOwned:
		return http.StatusForbidden
	case fault.NoChannel, fault.NotFound:
		return http.StatusNotFound
	case fault.TakenOver, fault.Kicked, fault.Mismatch, fault.Displaced, fault.InUse:
		return http.StatusConflict
	case fault.NameExpired, fault.Deleted, fault.HistoryGone:
		return http.StatusGone
	case fault.Limit:
		return http.StatusRequestEntityTooLarge
	case fault.Damaged:
		return http.StatusInternalServerError
	case fault.Unavailable, fault.Timeout, fault.Disconnected, fault.TooSlow:
		return http.StatusServiceUnavailable
	case fault.Full:
		return http.StatusInsufficientStorage
	}
	return http.StatusBadRequest
}
