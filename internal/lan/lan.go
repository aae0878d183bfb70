// Package lan gives tests and benchmarks a network that no packet can leave.
//
// [Enter] moves the program into private Linux namespaces that hold only a
// loopback interface. There, [New] builds hosts on a switch. Neither needs root.
package lan

import (
	"context"
	"errors"
	"fmt"
	"math"
	"net/netip"
	"os"
	"os/exec"
	"regexp"
	"strings"
)

// Interface is the name of each host's one link to the switch. Its MTU is 1500.
const Interface = "eth0"

const (
	maxHosts   = 250
	switchHost = 0
)

// Options describe a LAN.
type Options struct {
	// Hosts is the number of hosts, from 1 to 250.
	Hosts int
	// Rate limits each link in both directions, as in "100mbit" or "1gbit".
	// Empty means no limit.
	Rate string
	// LossPercent is the share of the IP packets reaching each host that are
	// dropped at random. It implies NoOffload, since one drop would otherwise
	// take a whole batch of up to 64 KiB.
	LossPercent float64
	// NoOffload makes senders cut batches into 1500-byte packets, which a
	// virtual link would otherwise carry whole.
	NoOffload bool
}

var ratePattern = regexp.MustCompile(`^[1-9][0-9]*[kmg]bit$`)

func (o Options) validate() error {
	switch {
	case o.Hosts < 1 || o.Hosts > maxHosts:
		return fmt.Errorf("a LAN of %d hosts: ask for 1 to %d", o.Hosts, maxHosts)
	case o.Rate != "" && !ratePattern.MatchString(o.Rate):
		return fmt.Errorf("link rate %q: use a whole number of kbit, mbit or gbit, such as 100mbit", o.Rate)
	case math.IsNaN(o.LossPercent) || o.LossPercent < 0 || o.LossPercent > 100:
		return fmt.Errorf("loss of %v%%: use 0 to 100", o.LossPercent)
	}
	return nil
}

// A LAN is a set of hosts on one switch. The switch and each host is a network
// namespace without a name, so any number of LANs can exist side by side.
type LAN struct {
	namespaces []*os.File // the switch, then the hosts
}

// New builds a LAN. The program must have called [Enter].
//
// It needs nsenter and ip, and for some options tc, ethtool and nft. Where the
// system cannot provide the LAN, the error matches [errors.ErrUnsupported].
func New(options Options) (*LAN, error) {
	if err := options.validate(); err != nil {
		return nil, err
	}
	l := &LAN{}
	if err := l.build(options); err != nil {
		return nil, errors.Join(fmt.Errorf("build a LAN: %w: %w", errors.ErrUnsupported, err), l.Close())
	}
	return l, nil
}

// Addr returns the address of a host. Hosts count from 1.
func (l *LAN) Addr(host int) netip.Addr {
	return netip.AddrFrom4([4]byte{10, 77, 0, byte(host)})
}

// Command is like [exec.CommandContext], for a program that runs on a host.
// The process started becomes that program, so it takes signals directly.
// A name that is not in PATH is looked for in /usr/sbin and /sbin as well.
func (l *LAN) Command(ctx context.Context, host int, name string, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, "nsenter")
	if host < 0 || host >= len(l.namespaces) {
		cmd.Err = fmt.Errorf("run %s: host %d is not on this LAN, or the LAN is closed", name, host)
		return cmd
	}
	program, err := findProgram(name)
	cmd.Err = errors.Join(cmd.Err, err)
	cmd.Args = append(cmd.Args, "--net="+l.namespacePath(host), "--", program)
	cmd.Args = append(cmd.Args, args...)
	return cmd
}

// Close removes the switch and the hosts. It does not end their processes.
func (l *LAN) Close() error {
	var err error
	for _, namespace := range l.namespaces {
		err = errors.Join(err, namespace.Close())
	}
	l.namespaces = nil
	return err
}

func (l *LAN) build(options Options) error {
	if !Private() {
		return errors.New("this process is not in a private network namespace: call lan.Enter first")
	}
	for range options.Hosts + 1 {
		namespace, err := newNetworkNamespace()
		if err != nil {
			return err
		}
		l.namespaces = append(l.namespaces, namespace)
	}
	// A snooping switch with no querier would make delivery depend on timing.
	steps := []step{{switchHost, "ip link add switch up type bridge mcast_snooping 0"}}
	for host := 1; host <= options.Hosts; host++ {
		steps = append(steps, l.hostSteps(host, options)...)
	}
	for _, s := range steps {
		words := strings.Fields(s.command)
		output, err := l.Command(context.Background(), s.host, words[0], words[1:]...).CombinedOutput()
		if err != nil {
			return fmt.Errorf("%s: %w: %s", s.command, err, strings.TrimSpace(string(output)))
		}
	}
	return nil
}

// A step is one command that configures a host or the switch.
type step struct {
	host    int
	command string
}

func (l *LAN) hostSteps(host int, options Options) []step {
	port := fmt.Sprintf("port%d", host)
	steps := []step{
		{switchHost, fmt.Sprintf("ip link add %s up master switch type veth peer name %s netns %s",
			port, Interface, l.namespacePath(host))},
		{host, "ip link set " + Interface + " up"},
		{host, "ip link set lo up"},
		{host, fmt.Sprintf("ip address add %s/24 dev %s", l.Addr(host), Interface)},
		{host, "ip route add 224.0.0.0/4 dev " + Interface},
	}
	if options.Rate != "" {
		const limit = "tc qdisc add dev %s root tbf rate %s burst 256k latency 10ms"
		steps = append(steps,
			step{switchHost, fmt.Sprintf(limit, port, options.Rate)},
			step{host, fmt.Sprintf(limit, Interface, options.Rate)})
	}
	if options.NoOffload || options.LossPercent > 0 {
		steps = append(steps, step{host, "ethtool -K " + Interface + " tso off gso off tx-udp-segmentation off"})
	}
	if options.LossPercent > 0 {
		// Priority -450 is ahead of reassembly, so fragments are lost one by one.
		const rules = `nft add table ip lan ;
			add chain ip lan in { type filter hook prerouting priority -450 ; } ;
			add rule ip lan in iifname %s numgen random mod 100000 <= %.0f drop`
		steps = append(steps, step{host, fmt.Sprintf(rules, Interface, math.Ceil(options.LossPercent*1000)-1)})
	}
	return steps
}

// namespacePath is the path by which other processes reach a host's namespace.
func (l *LAN) namespacePath(host int) string {
	return fmt.Sprintf("/proc/%d/fd/%d", os.Getpid(), l.namespaces[host].Fd())
}

// findProgram also looks where Debian keeps tc, nft and ethtool, which is not
// in the PATH of a user other than root.
func findProgram(name string) (string, error) {
	for _, prefix := range []string{"", "/usr/sbin/", "/sbin/"} {
		if path, err := exec.LookPath(prefix + name); err == nil {
			return path, nil
		}
	}
	return "", fmt.Errorf("%s is not in PATH, /usr/sbin or /sbin: install it: %w", name, exec.ErrNotFound)
}
