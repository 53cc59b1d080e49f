package node

import (
	"net"
	"net/url"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"sluice/internal/config"
	"sluice/internal/id"
)

func (s *Settings) has(role string) bool { return slices.Contains(s.roles, role) }

// hasDisk is false for a gateway alone.
func (s *Settings) hasDisk() bool { return s.has(roleMetadata) || s.has(roleBookie) }

// hasPeers is true if other nodes call this one, etcd aside.
func (s *Settings) hasPeers() bool { return !s.standalone && (s.has(roleBookie) || s.has(roleGateway)) }

// behindProxy is true if a proxy could bring clients through the peer port.
func (s *Settings) behindProxy() bool { return s.hasPeers() && s.has(roleGateway) }

// check tests the settings against one another, fills in those that follow from
// others, and drops those of the roles that the node lacks.
func (s *Settings) check() error {
	if s.proxy {
		return s.checkProxy()
	}
	for _, step := range []func() error{
		s.checkRoles, s.checkIdentity, s.checkEtcd, s.checkQuorum, s.checkAddrs, s.checkListeners, s.access.check, s.checkTrust,
		s.disk.check, s.balance.check, s.checkTiers,
	} {
		if err := step(); err != nil {
			return err
		}
	}
	s.policy.MessageTTL = max(s.messageTTL, 0)
	return nil
}

func (s *Settings) checkRoles() error {
	all := []string{roleMetadata, roleBookie, roleGateway}
	if len(s.roles) == 0 {
		s.roles = all
		if len(s.etcdURLs) > 0 && len(s.etcdMembers) == 0 {
			s.roles = []string{roleBookie, roleGateway} // the metadata is elsewhere
		}
	}
	for _, role := range s.roles {
		if !slices.Contains(all, role) {
			return config.Errorf("roles", "%q is not metadata, bookie or gateway%s", role, config.Suggest(role, all))
		}
	}
	if !s.has(roleMetadata) {
		s.etcdMembers, s.etcdAddr, s.memberAddr = nil, "", ""
	}
	if !s.hasPeers() {
		s.peerAddr, s.advertisePeerAddr = "", ""
	}
	return nil
}

func (s *Settings) checkIdentity() error {
	switch {
	case s.cluster == "":
		return config.Errorf("cluster", "the cluster needs a name, the same on every node")
	case !regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9._-]{0,63}$`).MatchString(s.cluster):
		return config.Errorf("cluster", "%q is not a name of up to 64 letters, digits, dots, dashes and underscores", s.cluster)
	case s.node == 0 && s.hasDisk():
		return config.Errorf("node-id", "a node with the metadata or the bookie role needs an id")
	case s.dataDir == "" && s.hasDisk():
		return config.Errorf("data-dir", "a node with the metadata or the bookie role needs a directory")
	}
	for setting, dir := range map[string]string{"data-dir": s.dataDir, "journal-dir": s.journalDir} {
		if strings.HasPrefix(dir, "~") { // only a shell expands it
			return config.Errorf(setting, "%q begins with a tilde; give the full path", dir)
		}
	}
	if s.journalDir == "" {
		s.journalDir = filepath.Join(s.dataDir, journalDir)
	}
	return nil
}

func (s *Settings) checkEtcd() error {
	for _, endpoint := range s.etcdURLs {
		addr := strings.TrimSuffix(strings.TrimPrefix(endpoint, "http://"), "/")
		if u, err := url.Parse(endpoint); err == nil && u.Scheme == "https" {
			addr = u.Host
		}
		if _, port, ok := splitAddr(addr); !ok || port == 0 {
			return config.Errorf("etcd", "%q is not a URL such as http://10.0.0.1:2379", endpoint)
		}
	}
	switch {
	case !s.has(roleMetadata) && len(s.etcdURLs) == 0:
		return config.Errorf("etcd", "a node without the metadata role needs the URLs of etcd")
	case !s.has(roleMetadata) || s.standalone:
		return nil
	case len(s.etcdMembers) == 0:
		return config.Errorf("etcd-members", "the metadata role needs its members, such as %d=127.0.0.1:2380; to use an external etcd, give --etcd and leave the role out", s.node)
	}
	s.members = map[id.Node]string{}
	taken := map[string]bool{}
	for _, member := range s.etcdMembers {
		number, addr, _ := strings.Cut(member, "=")
		addr = strings.TrimSpace(addr)
		node, err := strconv.ParseInt(strings.TrimSpace(number), 10, 32)
		host, port, ok := splitAddr(addr)
		switch {
		case err != nil || node < 1 || !ok || port == 0:
			return config.Errorf("etcd-members", "%q is not NODE-ID=HOST:PORT", member)
		case isWildcard(host):
			return config.Errorf("etcd-members", "%q needs a host that the other members can dial", member)
		case s.members[id.Node(node)] != "" || taken[addr]:
			return config.Errorf("etcd-members", "%q repeats a node id or an address", member)
		}
		s.members[id.Node(node)], taken[addr] = addr, true
	}
	if s.members[s.node] == "" {
		return config.Errorf("etcd-members", "node %d has the metadata role but is not listed", s.node)
	}
	return nil
}

func (s *Settings) checkQuorum() error {
	switch q := s.quorum; {
	case !s.has(roleGateway):
		return nil
	case s.standalone && q.Ensemble > 1:
		return config.Errorf("ensemble", "standalone has one bookie, not %d; a cluster is run by sluice serve", q.Ensemble)
	case q.Write > q.Ensemble:
		return config.Errorf("write-quorum", "%d is more than the ensemble of %d", q.Write, q.Ensemble)
	case q.Ack > q.Write:
		return config.Errorf("ack-quorum", "%d is more than the write quorum of %d", q.Ack, q.Write)
	}
	return s.quorum.Validate()
}

func (s *Settings) checkAddrs() error {
	if s.hasPeers() && s.peerAddr == "" {
		return config.Errorf("peer-addr", "a bookie or a gateway needs an address that other nodes can reach")
	}
	if host, port, ok := splitAddr(s.advertisePeerAddr); s.advertisePeerAddr != "" && (!ok || port == 0 || isWildcard(host)) {
		return config.Errorf("advertise-peer-addr", "%q is not a HOST:PORT that other nodes can dial", s.advertisePeerAddr)
	}
	s.advertiseHost = strings.Trim(s.advertiseHost, "[]")
	if host := s.advertiseHost; host != "" && (!isHost(host) || isWildcard(host)) {
		return config.Errorf("advertise-host", "%q is not a host that clients can dial; give a name or an IP address, with no port", host)
	}
	return nil
}

// splitAddr reads HOST:PORT. The host may be empty.
func splitAddr(addr string) (host string, port uint64, ok bool) {
	host, digits, err := net.SplitHostPort(addr)
	if err == nil {
		port, err = strconv.ParseUint(digits, 10, 16)
	}
	return host, port, err == nil && (host == "" || isHost(host))
}

func isHost(host string) bool {
	return net.ParseIP(host) != nil || regexp.MustCompile(`^[A-Za-z0-9._-]+$`).MatchString(host)
}

func isWildcard(host string) bool { return host == "" || net.ParseIP(host).IsUnspecified() }
