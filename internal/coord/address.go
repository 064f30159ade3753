package coord

import (
	"net"
	"slices"
	"strconv"
	"strings"

	"github.com/rootmeta/rootmeta/region"
)

const (
	defaultPath     = "/rootmeta"
	plainScheme     = "zk://"
	secureScheme    = "zks://"
	maxAddressBytes = 4 << 10
)

// An Address names a ZooKeeper ensemble and a cluster's path in it.
type Address struct {
	Hosts []string // HOST:PORT, sorted
	Path  string
	// Secure is set by the scheme zks://, which asks for TLS.
	Secure bool
}

// HasScheme reports whether text begins with zk:// or zks://.
func HasScheme(text string) bool {
	return strings.HasPrefix(text, plainScheme) || strings.HasPrefix(text, secureScheme)
}

// ParseAddress reads [zk://|zks://]HOST:PORT[,…][/PATH]. The path defaults to /rootmeta.
func ParseAddress(text string) (Address, error) {
	if len(text) > maxAddressBytes {
		return Address{}, region.Errorf(region.ErrInvalid, "a ZooKeeper address is at most %d bytes", maxAddressBytes)
	}
	rest, secure := strings.CutPrefix(text, secureScheme)
	if !secure {
		rest = strings.TrimPrefix(text, plainScheme)
	}
	if strings.Contains(rest, "://") {
		return Address{}, region.Errorf(region.ErrInvalid, "bad ZooKeeper address %s: the scheme must be zk:// or zks://", region.Escape(text))
	}
	list, path, _ := strings.Cut(rest, "/")
	hosts, err := ParseHosts(strings.ToLower(list))
	if err != nil {
		return Address{}, region.Errorf(region.ErrInvalid, "bad ZooKeeper address %s: %v", region.Escape(text), err)
	}
	slices.Sort(hosts)
	address := Address{Hosts: hosts, Path: defaultPath, Secure: secure}
	if path = strings.TrimSuffix(path, "/"); path == "" {
		return address, nil
	}
	for i, name := range strings.Split(path, "/") {
		// ZooKeeper refuses U+FFF0 and above, which go-zookeeper/zk mostly lets through.
		unfit := region.Escape(name) != name || strings.ContainsFunc(name, func(c rune) bool { return c >= 0xFFF0 })
		if name == "" || name == "." || name == ".." || unfit || i == 0 && name == "zookeeper" {
			return Address{}, region.Errorf(region.ErrInvalid, "bad ZooKeeper address %s: the path cannot have the part \"%s\"", region.Escape(text), region.Escape(name))
		}
	}
	address.Path = "/" + path
	return address, nil
}

// String is the same for addresses that differ only in case, order of hosts, or transport.
func (a Address) String() string {
	return plainScheme + strings.Join(a.Hosts, ",") + a.Path
}

// ParseHosts reads HOST:PORT[,…], and drops repeats.
func ParseHosts(list string) ([]string, error) {
	if len(list) > maxAddressBytes {
		return nil, region.Errorf(region.ErrInvalid, "a list of addresses is at most %d bytes", maxAddressBytes)
	}
	var hosts []string
	for item := range strings.SplitSeq(list, ",") {
		item = strings.TrimSpace(item)
		host, port, err := net.SplitHostPort(item)
		if err != nil || host == "" || strings.ContainsAny(host, "/?#@ ") || region.Escape(host) != host {
			return nil, region.Errorf(region.ErrInvalid, "\"%s\" is not HOST:PORT", region.Escape(item))
		}
		if n, err := strconv.ParseUint(port, 10, 16); err != nil || n == 0 {
			return nil, region.Errorf(region.ErrInvalid, "the port of \"%s\" is not a number from 1 to 65535", region.Escape(item))
		}
		if !slices.Contains(hosts, item) {
			hosts = append(hosts, item)
		}
	}
	return hosts, nil
}
