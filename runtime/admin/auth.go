package admin

import (
	"crypto/sha256"
	"crypto/subtle"
	"errors"
	"net/http"
	"strings"
)

// Authorizer returns who made a request, for the log of changes, or an error to
// refuse it. The client is not shown the error.
type Authorizer func(r *http.Request) (who string, err error)

var errCredentials = errors.New("the credentials are missing or wrong")

// Credentials admits basic authentication with user and secret, and secret as a
// bearer token. Both are sent in the clear, so use TLS or loopback.
// With an empty secret it returns nil, which [New] refuses.
func Credentials(user, secret string) Authorizer {
	if secret = strings.TrimSpace(secret); secret == "" {
		return nil
	}
	return func(r *http.Request) (string, error) {
		name, given, _ := r.BasicAuth()
		if scheme, token, _ := strings.Cut(r.Header.Get("Authorization"), " "); strings.EqualFold(scheme, "Bearer") {
			name, given = user, token
		}
		if same(name, user)&same(strings.TrimSpace(given), secret) == 0 {
			return "", errCredentials
		}
		return user, nil
	}
}

// same compares digests, so that its time tells neither content nor length.
func same(a, b string) int {
	x, y := sha256.Sum256([]byte(a)), sha256.Sum256([]byte(b))
	return subtle.ConstantTimeCompare(x[:], y[:])
}

func (h *handler) admit(w http.ResponseWriter, r *http.Request) (who string, ok bool) {
	who, err := h.Authorize(r)
	switch {
	case errors.Is(err, errCredentials):
		w.Header().Set("WWW-Authenticate", `Basic realm="asyncgen", charset="UTF-8"`)
		writeError(w, refusal{http.StatusUnauthorized, errCredentials.Error()})
	case err != nil:
		writeError(w, refusal{http.StatusForbidden, "the request is not authorized"})
	}
	return who, err == nil
}
