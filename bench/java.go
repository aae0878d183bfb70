package main

import (
	"context"
	"crypto/sha256"
	"embed"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"
)

const (
	installLimit = 5 * time.Minute
	nativeDir    = "lib/linux-x86_64"
)

//go:embed *.java
var javaSources embed.FS

// A javaWorker is a rival's subclass of Worker.java, and the libraries it needs.
type javaWorker struct {
	class     string
	artifacts []string // each GROUP:ARTIFACT:VERSION
	native    string   // the jar, if any, whose native libraries must be unpacked
}

// command starts the worker. Its arguments are those of Worker.java, then its own.
func (w javaWorker) command(j job, options []string, args ...string) ([]string, error) {
	home, _, err := w.project()
	return slices.Concat(
		[]string{"java", "-cp", home + ":" + filepath.Join(home, "*"), "-Djava.library.path=" + filepath.Join(home, nativeDir)},
		[]string{"-XX:-UsePerfData", "-XX:+DisplayVMOutputToStderr"},
		options,
		[]string{w.class, j.Role, strconv.Itoa(j.Size), strconv.Itoa(j.Senders)},
		args,
	), err
}

// project returns the files to build from, and the directory that holds the
// outcome. Its name changes with any of them.
func (w javaWorker) project() (home string, files map[string][]byte, err error) {
	files = map[string][]byte{"pom.xml": []byte(w.pom())}
	for _, name := range w.sources() {
		if files[name], err = fs.ReadFile(javaSources, name); err != nil {
			return "", nil, err
		}
	}
	digest := sha256.Sum256(fmt.Append(nil, files)) // fmt sorts a map's keys
	cache, err := cacheDir()
	return filepath.Join(cache, fmt.Sprintf("%s-%x", w.class, digest[:6])), files, err
}

func (w javaWorker) sources() []string { return []string{"Worker.java", w.class + ".java"} }

func (w javaWorker) pom() string {
	var dependencies []string
	for _, artifact := range w.artifacts {
		parts := strings.Split(artifact, ":")
		dependencies = append(dependencies, fmt.Sprintf(
			"<dependency><groupId>%s</groupId><artifactId>%s</artifactId><version>%s</version></dependency>", parts[0], parts[1], parts[2]))
	}
	return "<project><modelVersion>4.0.0</modelVersion><groupId>bench</groupId><artifactId>worker</artifactId><version>0</version>" +
		"<dependencies>" + strings.Join(dependencies, "") + "</dependencies></project>"
}

// cacheDir makes the benchmark's directory in the user's cache.
func cacheDir() (string, error) {
	cache, err := os.UserCacheDir()
	if err != nil {
		return "", err
	}
	dir := filepath.Join(cache, "hubless-bench")
	return dir, os.MkdirAll(dir, 0o750)
}

// install builds beside the home and then renames, so a home is always complete.
func (w javaWorker) install() (err error) {
	home, files, err := w.project()
	if err != nil {
		return err
	}
	if _, err := os.Stat(home); err == nil {
		return nil
	}
	fmt.Fprintln(os.Stderr, "fetching", w.artifacts[0], "with Maven")
	dir, err := os.MkdirTemp(filepath.Dir(home), "partial-")
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, os.RemoveAll(dir)) }()
	for name, content := range files {
		if err := os.WriteFile(filepath.Join(dir, name), content, 0o600); err != nil {
			return err
		}
	}
	ctx, cancel := context.WithTimeout(context.Background(), installLimit)
	defer cancel()
	steps := [][]string{
		{
			"mvn", "--batch-mode", "--quiet", "--strict-checksums",
			"org.apache.maven.plugins:maven-dependency-plugin:3.8.1:copy-dependencies", "-DoutputDirectory=.", "-Dmdep.stripVersion",
		},
		append([]string{"javac", "-proc:none", "-cp", "*"}, w.sources()...),
	}
	if w.native != "" {
		steps = append(steps, []string{"jar", "--extract", "--file", w.native, nativeDir})
	}
	for _, args := range steps {
		cmd := exec.CommandContext(ctx, args[0], args[1:]...)
		cmd.Dir = dir
		if output, err := cmd.CombinedOutput(); err != nil {
			return fmt.Errorf("%s (this needs Maven and JDK 17 or later): %w\n%s", args[0], err, output)
		}
	}
	return os.Rename(dir, home)
}
