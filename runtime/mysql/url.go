package mysql

import (
	"cmp"
	"errors"
	"fmt"
	"net"
	"net/url"
	"regexp"
	"strconv"
	"strings"
	"time"

	gomysql "github.com/go-sql-driver/mysql"
)

const (
	scheme = "mysql://"
	// defaultPoolSize is the number of the application's connections, unless the address has pool_max_conns.
	defaultPoolSize = 10
	// connectTimeout bounds a new connection, unless the address has a timeout.
	connectTimeout = 10 * time.Second
)

// No part of an address is shown, since any may be a password.
var errUnreadable = errors.New("the address cannot be read; write mysql://user:password@host:3306/database, " +
	"with special characters in the password percent-encoded, or user:password@tcp(host:3306)/database, and check its parameters")

// network matches the driver's way to name a server, which some programs also write after the scheme.
var network = regexp.MustCompile(`(^|@)\w+\([^()@]*\)/[^/]*$`)

// parse reads a URL or a DSN, and returns the driver's settings and the size of the application's pool.
func parse(address string) (config *gomysql.Config, poolSize int, err error) {
	address = strings.TrimSpace(address)
	hasScheme := strings.HasPrefix(strings.ToLower(address), scheme)
	switch {
	case address == "" || !hasScheme && strings.Contains(address, "://") && !network.MatchString(address):
		err = errUnreadable
	case !hasScheme:
		config, err = gomysql.ParseDSN(address)
	case network.MatchString(address[len(scheme):]):
		config, err = gomysql.ParseDSN(address[len(scheme):])
	default:
		config, err = parseURL(address)
	}
	if err != nil {
		return nil, 0, errUnreadable
	}
	// The driver would give these to the server, as variables.
	for _, name := range []string{"ssl-mode", "sslmode", "ssl", "useSSL"} {
		if _, set := config.Params[name]; set {
			return nil, 0, fmt.Errorf("the driver has no parameter %s; write tls=true, tls=skip-verify, tls=preferred or tls=false", name)
		}
	}
	if poolSize, err = strconv.Atoi(cmp.Or(config.Params["pool_max_conns"], strconv.Itoa(defaultPoolSize))); err != nil || poolSize < 1 {
		return nil, 0, errors.New("pool_max_conns must be a number, and at least 1")
	}
	delete(config.Params, "pool_max_conns")
	config.Timeout = cmp.Or(config.Timeout, connectTimeout)
	return config, poolSize, nil
}

func parseURL(address string) (*gomysql.Config, error) {
	u, err := url.Parse(address)
	// A password with a raw slash, question mark or hash would be read as other parts, which errors show.
	if err != nil || u.Fragment != "" || strings.Contains(u.EscapedPath()+u.RawQuery, "@") {
		return nil, errUnreadable
	}
	server := net.JoinHostPort(cmp.Or(u.Hostname(), "127.0.0.1"), cmp.Or(u.Port(), "3306"))
	// In a DSN, the last slash comes before the database.
	config, err := gomysql.ParseDSN("tcp(" + server + ")/" + url.PathEscape(strings.TrimPrefix(u.Path, "/")) + "?" + strings.ReplaceAll(u.RawQuery, "/", "%2F"))
	if err == nil {
		config.User = u.User.Username()
		config.Passwd, _ = u.User.Password()
	}
	return config, err
}
