package peer

import (
	"cmp"
	"fmt"
	"log/slog"
	"math"
	"net"
	"net/netip"
	"os"
	"strconv"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"

	"example.com/hubless/api"
	"example.com/hubless/internal/membership"
	"example.com/hubless/internal/seal"
	"example.com/hubless/internal/wire"
	"example.com/hubless/localstore"
	"example.com/hubless/multicast"
)

// The ports that peers use unless told otherwise.
const (
	DefaultPort          = 8671
	DefaultMulticastPort = 8670
)

// DefaultRetention is the default of [Config.Retention].
const DefaultRetention = time.Hour

// MaxNameLength is the longest name of a peer or a subscription, in bytes.
const MaxNameLength = 128

// Config says how to open a peer. With the zero value, it talks only to this
// user's peers on this host.
type Config struct {
	// Name is how people know the peer. It need not be unique. The default is the
	// host's name, and the process ID or, with a Dir, a part of the directory's ID.
	Name string

	// Dir is where the peer stores messages and subscriptions, and is made if need
	// be. With it, sends are persistent by default. One peer at a time can use it.
	Dir string
	// Keeper has the peer keep what closing peers, and peers without a Dir, hand
	// over. It needs a Dir, and should always be running.
	Keeper bool
	// Quota bounds the bytes of messages in the store. By default, sends are refused
	// only when the disk is nearly full, or past 256 MiB without a Dir.
	Quota int64
	// Retention is how long persistent topic messages are kept for subscriptions that
	// this peer has yet to learn of. The default is [DefaultRetention]. At most 256 MiB
	// are kept for that reason.
	Retention time.Duration
	// Disk puts Dir on a simulated disk, and WallClock replaces [time.Now] where time
	// spent switched off is read. They are for tests.
	Disk      *localstore.Disk
	WallClock func() time.Time

	// Interface puts the peer on a LAN: the name or IPv4 address of a network
	// interface. The default is loopback.
	Interface string
	// Host replaces Interface with a simulated or specially configured network.
	Host multicast.Host

	// KeyFile holds the cluster key. The default is hubless/key under
	// [os.UserConfigDir], made on first use.
	KeyFile string
	// Key replaces KeyFile.
	Key Key

	// Join lists addresses, as HOST or HOST:PORT, at which to look for peers that
	// the multicast beacon does not find.
	Join []string
	// Port is the peer's own UDP and TCP port. By default it is [DefaultPort], or
	// any free one if that is taken.
	Port int
	// MulticastPort is the UDP port of all groups, the same on every peer. The
	// default is [DefaultMulticastPort].
	MulticastPort int
	// Groups gives topics multicast groups of their own, by their leading
	// segments. It must be the same on every peer.
	Groups map[string]netip.Addr

	// Logger defaults to [slog.Default]. Only trouble is logged above debug level.
	Logger *slog.Logger
	// OnError is told of trouble that no call can return, such as a receiver that
	// was cut loose. Calls come one at a time, on a goroutine of their own. If it
	// is nil, trouble is logged as warnings.
	OnError func(error)
}

// A Key is the secret that the peers of one cluster share. Its Text method gives
// the form that a key file holds, and WriteFile makes such a file. Printing or
// logging a Key does not reveal it.
type Key = seal.Key

// NewKey draws a key for a new cluster.
func NewKey() Key { return seal.NewKey() }

// ParseKey reads a key from the text of a key file.
func ParseKey(text string) (Key, error) { return seal.ParseKey(text) }

// complete checks the configuration and fills in the defaults.
func (c *Config) complete() (err error) {
	c.Retention = cmp.Or(c.Retention, DefaultRetention)
	c.Logger = cmp.Or(c.Logger, slog.Default())
	c.MulticastPort = cmp.Or(c.MulticastPort, DefaultMulticastPort)
	switch {
	case !isName(c.Name):
		return invalid("the name %.160q must be at most %d bytes of printable text", c.Name, MaxNameLength)
	case c.Port < 0 || c.Port > math.MaxUint16 || c.MulticastPort < 0 || c.MulticastPort > math.MaxUint16:
		return invalid("a port must be from 1 to 65535, or 0 for the default")
	case c.MulticastPort == cmp.Or(c.Port, DefaultPort):
		return invalid("the port and the multicast port are both %d: change one", c.MulticastPort)
	case c.Dir == "" && (c.Keeper || c.Disk != nil):
		return invalid("a keeper or a simulated disk needs a directory: set Dir")
	case c.Quota < 0 || c.Retention < 0:
		return invalid("the quota and the retention cannot be negative: use zero for the default")
	case c.Host != nil && c.Interface != "":
		return invalid("Host and Interface are both set: leave one out")
	case c.Key != Key{} && c.KeyFile != "":
		return invalid("Key and KeyFile are both set: leave one out")
	}
	if c.Host == nil {
		if c.Host, err = multicast.NewHost(multicast.Options{Interface: c.Interface}); err != nil {
			return fmt.Errorf("%w: %w", api.ErrInvalidConfig, err)
		}
	}
	if c.KeyFile != "" {
		c.Key, err = seal.ReadKey(c.KeyFile)
	} else if c.Key == (Key{}) {
		c.Key, err = seal.DefaultKey()
	}
	return err
}

func isName(name string) bool {
	return len(name) <= MaxNameLength && utf8.ValidString(name) &&
		!strings.ContainsFunc(name, func(r rune) bool { return !unicode.IsPrint(r) })
}

func defaultName(id wire.ID) string {
	host, _ := os.Hostname() // the rest alone will do
	if id != (wire.ID{}) {
		return fmt.Sprintf("%.24s-%.8s", host, id)
	}
	return fmt.Sprintf("%.24s-%d", host, os.Getpid())
}

func (c *Config) seeds() ([]membership.Seed, error) {
	var seeds []membership.Seed
	for _, address := range c.Join {
		hostPort := strings.TrimSpace(address)
		if !strings.Contains(hostPort, ":") {
			hostPort = net.JoinHostPort(hostPort, strconv.Itoa(DefaultPort))
		}
		host, portText, _ := net.SplitHostPort(hostPort) // both are empty if it fails
		port, err := strconv.ParseUint(portText, 10, 16)
		if err != nil || port == 0 || host == "" || strings.Contains(host, ":") {
			return nil, invalid("cannot join %q: give a host name or IPv4 address, with an optional port, such as 10.0.0.5:%d",
				address, DefaultPort)
		}
		seeds = append(seeds, membership.Seed{Host: host, Port: uint16(port)})
	}
	return seeds, nil
}

func invalid(format string, args ...any) error {
	return fmt.Errorf("%w: %s", api.ErrInvalidConfig, fmt.Sprintf(format, args...))
}
