package main

import (
	"errors"
	"fmt"
	"log/slog"
	"net/netip"
	"os"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"example.com/hubless/peer"
)

// settings are what all commands share. Each is defined once, as a flag; its
// variable and its key in the configuration file follow from the flag's name.
type settings struct {
	flags *pflag.FlagSet

	peer                peer.Config
	port, multicastPort uint16
	groups              []string
	configFile          string
	verbose             bool
}

func newSettings() *settings {
	f := pflag.NewFlagSet("common", pflag.ContinueOnError)
	s := &settings{flags: f}
	f.StringVar(&s.peer.Interface, "interface", "", "reach other hosts through the network interface `NAME` (default: this host only)")
	f.StringVar(&s.peer.KeyFile, "key-file", "", "`FILE` with the key that peers share (default: hubless/key in the user's configuration directory)")
	f.StringVar(&s.peer.Name, "name", "", "this peer's `NAME`, for people (default: host name and process ID)")
	f.StringSliceVar(&s.peer.Join, "join", nil, "also look for a peer at `HOST[:PORT]`; repeatable")
	f.Uint16Var(&s.port, "port", 0, "this peer's own `PORT` (default: 8671, or any free one if that is taken)")
	f.Uint16Var(&s.multicastPort, "multicast-port", 0, "`PORT` of the multicast groups, the same on all peers (default: 8670)")
	f.StringSliceVar(&s.groups, "group", nil, "map topics to a multicast group by `PREFIX=ADDRESS`, the same on all peers; repeatable")
	f.StringVar(&s.configFile, "config", "", "read common flags from this TOML `FILE`")
	f.BoolVar(&s.verbose, "verbose", false, "log what the peer does to standard error")
	return s
}

// load fills in what the command line left out: from variables, and then from
// the configuration file.
func (s *settings) load() error {
	if err := s.loadVariables(); err != nil {
		return err
	}
	if s.configFile != "" {
		keyGiven := s.flags.Changed("key-file")
		if err := loadConfigFile(s.configFile, s.flags); err != nil {
			return fmt.Errorf("configuration file %q: %w", s.configFile, err)
		}
		// A file must mean the same from every working directory.
		if key := s.peer.KeyFile; !keyGiven && key != "" && !filepath.IsAbs(key) {
			s.peer.KeyFile = filepath.Join(filepath.Dir(s.configFile), key)
		}
	}
	var err error
	s.peer.Port, s.peer.MulticastPort = int(s.port), int(s.multicastPort)
	s.peer.Groups, err = parseGroups(s.groups)
	return err
}

func (s *settings) loadVariables() (err error) {
	s.flags.VisitAll(func(f *pflag.Flag) {
		variable := "HUBLESS_" + strings.ToUpper(strings.ReplaceAll(f.Name, "-", "_"))
		if value := os.Getenv(variable); value != "" && !f.Changed {
			if bad := s.flags.Set(f.Name, value); bad != nil {
				err = errors.Join(err, fmt.Errorf("%s: %w", variable, bad))
			}
		}
	})
	return err
}

func parseGroups(rules []string) (map[string]netip.Addr, error) {
	groups := map[string]netip.Addr{}
	for _, rule := range rules {
		cut := strings.LastIndexByte(rule, '=')
		group, err := netip.ParseAddr(rule[cut+1:])
		if cut <= 0 || err != nil || !group.Is4() || !group.IsMulticast() {
			return nil, fmt.Errorf("group %q: write a topic prefix and an IPv4 multicast address, as in prices=239.192.1.1", rule)
		}
		prefix := rule[:cut]
		if other, ok := groups[prefix]; ok && other != group {
			return nil, fmt.Errorf("group %q: that prefix is already mapped to %s: keep one of the two", rule, other)
		}
		groups[prefix] = group
	}
	return groups, nil
}

// peerConfig describes a peer that tells of trouble on cmd's standard error.
func (s *settings) peerConfig(cmd *cobra.Command) peer.Config {
	level := slog.LevelWarn
	if s.verbose {
		level = slog.LevelDebug
	}
	stderr := cmd.ErrOrStderr()
	config := s.peer
	config.Logger = slog.New(slog.NewTextHandler(stderr, &slog.HandlerOptions{Level: level}))
	config.OnError = func(err error) { report(stderr, err) }
	return config
}

// withPeer opens a peer, does the work and closes the peer, which waits for
// delivery of what was sent even if the work failed.
func (s *settings) withPeer(cmd *cobra.Command, work func(*peer.Peer) error) error {
	p, err := peer.Open(cmd.Context(), s.peerConfig(cmd))
	if err != nil {
		return failed(err)
	}
	err = work(p)
	return failed(errors.Join(err, p.Close()))
}
