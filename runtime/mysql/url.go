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
	"with special characters in the password percent-encoded, or user:password@tcp(host:3306)/database, " +
	"and check its parameters")

// network matches the driver's way to name a server, which some programs also write after the scheme.
var network = regexp.MustCompile(`(^|@)\w+\([^()@]*\)/[^/]*$`)

// foreignParameters are those of other drivers. This one would give them to the server as variables, or panic.
var foreignParameters = map[string]string{
	`ssl[\w-]*|usessl`: "write tls=true, tls=skip-verify, tls=preferred or tls=false",
	`user|password`:    "write user:password@ before the host",
	`socket`:           "write user:password@unix(/path/to/socket)/database",
	`strict`:           "set sql_mode",
}

// parse reads a URL or a DSN, and returns the driver's settings and the size of the application's pool.
func parse(address string) (config *gomysql.Config, poolSize int, err error) {
	address = strings.TrimSpace(address)
	for parameter, advice := range foreignParameters {
		if name := regexp.MustCompile(`(?i)[?&](` + parameter + `)=[^@]*$`).FindStringSubmatch(address); name != nil {
			return nil, 0, fmt.Errorf("the driver has no parameter %s; %s", name[1], advice)
		}
	}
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
	poolSize, err = strconv.Atoi(cmp.Or(config.Params["pool_max_conns"], strconv.Itoa(defaultPoolSize)))
	if err != nil || poolSize < 1 {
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
	config, err := gomysql.ParseDSN("tcp(" + server + ")/" + url.PathEscape(strings.TrimPrefix(u.Path, "/")) + "?" +
		strings.ReplaceAll(u.RawQuery, "/", "%2F"))
	if err == nil {
		config.User = u.User.Username()
		config.Passwd, _ = u.User.Password()
	}
	return config, err
}
