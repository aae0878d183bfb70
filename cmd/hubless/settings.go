package main

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/netip"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync/atomic"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"example.com/hubless/peer"
)

// settings are what all commands share. Each is defined once, as a flag; its
// variable and its key in the configuration file follow from the flag's name.
type settings struct {
	flags *pflag.FlagSet

	peer       peer.Config
	groups     []string
	configFile string
	verbose    bool
}

func newSettings() *settings {
	f := pflag.NewFlagSet("common", pflag.ContinueOnError)
	s := &settings{flags: f}
	f.StringVar(&s.peer.Interface, "interface", "", "reach other hosts through the network interface `NAME` (default: this host only)")
	f.StringVar(&s.peer.KeyFile, "key-file", "", "`FILE` with the key that peers share (default: hubless/key in the user's configuration directory)")
	f.StringVar(&s.peer.Dir, "dir", "", "store messages and durable subscriptions in `DIRECTORY`, which one command at a time can use")
	f.StringVar(&s.peer.Name, "name", "", "this peer's `NAME`, for people (default: host name, and process or directory ID)")
	f.StringSliceVar(&s.peer.Join, "join", nil, "also look for a peer at `HOST[:PORT]`; repeatable")
	f.Var((*port)(&s.peer.Port), "port", "this peer's own `PORT` (default: 8671, or any free one if that is taken)")
	f.Var((*port)(&s.peer.MulticastPort), "multicast-port", "`PORT` of the multicast groups, the same on all peers (default: 8670)")
	f.StringSliceVar(&s.groups, "group", nil, "map topics to a multicast group by `PREFIX=ADDRESS`, the same on all peers; repeatable")
	f.StringVar(&s.configFile, "config", "", "read common flags from this TOML `FILE`")
	f.BoolVar(&s.verbose, "verbose", false, "log what the peer does to standard error")
	return s
}

// A port is a flag's value.
type port int

func (p *port) String() string { return strconv.Itoa(int(*p)) }
func (p *port) Type() string   { return "port" }

func (p *port) Set(text string) error {
	n, err := strconv.ParseUint(text, 10, 16)
	if err != nil {
		return errors.New("give a number from 1 to 65535, or 0 for the default")
	}
	*p = port(n)
	return nil
}

// load fills in what the command line left out: from variables, and then from
// the configuration file.
func (s *settings) load() error {
	if err := s.loadVariables(); err != nil {
		return err
	}
	if s.configFile != "" {
		keyGiven, dirGiven := s.flags.Changed("key-file"), s.flags.Changed("dir")
		if err := loadConfigFile(s.configFile, s.flags); err != nil {
			return fmt.Errorf("configuration file %q: %w", s.configFile, err)
		}
		// A file must mean the same from every working directory.
		for path, given := range map[*string]bool{&s.peer.KeyFile: keyGiven, &s.peer.Dir: dirGiven} {
			if !given && *path != "" && !filepath.IsAbs(*path) {
				*path = filepath.Join(filepath.Dir(s.configFile), *path)
			}
		}
	}
	var err error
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
// delivery of what was sent even if the work failed. If the peer stops by itself,
// cmd's context ends, and the reason is in the result.
func (s *settings) withPeer(cmd *cobra.Command, work func(*peer.Peer) error) error {
	ctx, stop := context.WithCancelCause(cmd.Context())
	defer stop(nil)
	cmd.SetContext(ctx)
	var opened atomic.Pointer[peer.Peer]
	config := s.peerConfig(cmd)
	warn := config.OnError
	config.OnError = func(err error) {
		if p := opened.Load(); p != nil && errors.Is(err, p.Err()) {
			stop(err)
		} else {
			warn(err)
		}
	}
	p, err := peer.Open(ctx, config)
	if err != nil {
		return failed(err)
	}
	if opened.Store(p); p.Err() == nil {
		err = work(p)
	}
	return failed(closePeer(p, err))
}

// closePeer closes p, and adds the outcome to err unless that says it already.
func closePeer(p *peer.Peer, err error) error {
	if closeErr := p.Close(); !errors.Is(err, closeErr) {
		return errors.Join(err, closeErr)
	}
	return err
}
