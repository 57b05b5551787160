package main

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"time"
)

// A contender is the processes that do a job one way, and what each turn measured.
type contender struct {
	name, config string
	// commands each start a process. then, if set, is run once they do the job, and
	// check after the last turn, to show that they were doing it the way that is meant.
	commands    []string
	then, check string
	want        string // in the output of check

	dir       string
	fill      *strings.Replacer
	addr      string
	processes []*exec.Cmd

	cpu, p50, p99 []time.Duration
	canary        float64 // the share of requests that reached v2
}

// ports are the placeholders that each contender gets a free address for.
var ports = []string{"{listen}", "{admin}", "{mesh}", "{b1}", "{b2}", "{c1}", "{c2}"}

// start returns once the job is being done. given has further placeholders, each
// followed by its value.
func (c *contender) start(ctx context.Context, dir string, given ...string) (err error) {
	if c.dir, err = os.MkdirTemp(dir, ""); err != nil {
		return err
	}
	addrs, err := freeAddresses(len(ports))
	if err != nil {
		return err
	}
	file := filepath.Join(c.dir, "config.yml")
	given = append(slices.Clip(given), "{dir}", c.dir, "{config}", file)
	for i, port := range ports {
		given = append(given, port, addrs[i])
	}
	c.addr, c.fill = addrs[0], strings.NewReplacer(given...)
	if err := os.WriteFile(file, []byte(c.fill.Replace(c.config)), 0o600); err != nil {
		return err
	}
	output, err := os.Create(filepath.Join(c.dir, "output"))
	if err != nil {
		return err
	}
	defer output.Close()

	for _, command := range c.commands {
		args := c.split(command)
		if _, err := exec.LookPath(args[0]); err != nil {
			return err
		}
		process := exec.Command("taskset", append([]string{"-c", "0"}, args...)...)
		process.Stdout, process.Stderr = output, output
		if err := process.Start(); err != nil {
			return err
		}
		c.processes = append(c.processes, process)
	}
	for deadline := time.Now().Add(time.Minute); time.Now().Before(deadline) && ctx.Err() == nil; time.Sleep(100 * time.Millisecond) {
		if _, err = load(ctx, c.addr, 200*time.Millisecond, 1000); err == nil {
			return c.run(ctx, c.then, "")
		}
	}
	return errors.Join(err, ctx.Err())
}

func freeAddresses(n int) (addrs []string, _ error) {
	for range n {
		free, err := net.Listen("tcp", "127.0.0.1:0")
		if err != nil {
			return nil, err
		}
		defer free.Close()
		addrs = append(addrs, free.Addr().String())
	}
	return addrs, nil
}

func (c *contender) split(command string) []string {
	args := strings.Fields(command)
	for i := range args {
		args[i] = c.fill.Replace(args[i])
	}
	return args
}

// run runs a command, if there is one, whose output must hold want.
func (c *contender) run(ctx context.Context, command, want string) error {
	if command == "" {
		return nil
	}
	args := c.split(command)
	out, err := exec.CommandContext(ctx, args[0], args[1:]...).CombinedOutput()
	if err == nil && !strings.Contains(string(out), want) {
		err = fmt.Errorf("it did not say %q", want)
	}
	if err != nil {
		return fmt.Errorf("%s: %w\n%s", command, err, out)
	}
	return nil
}

func (c *contender) stop() {
	for _, p := range c.processes {
		_ = p.Process.Kill()
		_ = p.Wait()
	}
}

// measureCPU takes one turn with core 0 full.
func (c *contender) measureCPU(ctx context.Context, length time.Duration) error {
	before, err := c.cpuTime()
	if err != nil {
		return err
	}
	requests, err := saturate(ctx, c.dir, c.addr, length)
	if err != nil {
		return err
	}
	after, err := c.cpuTime()
	c.cpu = append(c.cpu, (after-before)/time.Duration(requests))
	return err
}

// measureLatency takes one turn at so many requests a second.
func (c *contender) measureLatency(ctx context.Context, length time.Duration, rate int) error {
	paced, err := load(ctx, c.addr, length, rate)
	if err != nil {
		return err
	}
	c.canary = float64(paced.toV2) / float64(len(paced.latencies))
	c.p50 = append(c.p50, quantile(paced.latencies, 0.5))
	c.p99 = append(c.p99, quantile(paced.latencies, 0.99))
	return nil
}

// cpuTime is user and system time together, which Linux counts in 10 ms ticks.
func (c *contender) cpuTime() (total time.Duration, _ error) {
	const before = 11 // fields between the command's name and utime
	for _, p := range c.processes {
		stat, err := proc(p, "stat", ") ")
		if err != nil {
			return 0, err
		}
		var user, system time.Duration
		if _, err := fmt.Sscan(strings.SplitN(stat, " ", before+1)[before], &user, &system); err != nil {
			return 0, err
		}
		total += (user + system) * 10 * time.Millisecond
	}
	return total, nil
}

// peakMemory adds up the most bytes that each process has had resident.
func (c *contender) peakMemory() (total int, _ error) {
	for _, p := range c.processes {
		status, err := proc(p, "status", "VmHWM:")
		if err != nil {
			return 0, err
		}
		var kib int
		if _, err := fmt.Sscan(status, &kib); err != nil {
			return 0, err
		}
		total += kib << 10
	}
	return total, nil
}

// proc returns what follows a marker in one of a process's files in /proc.
func proc(p *exec.Cmd, file, marker string) (string, error) {
	data, err := os.ReadFile(fmt.Sprintf("/proc/%d/%s", p.Process.Pid, file))
	_, rest, _ := strings.Cut(string(data), marker)
	return rest, err
}

// explain adds c's name and last words to an error, which may be nil.
func (c *contender) explain(err error) error {
	if err == nil {
		return nil
	}
	said, _ := os.ReadFile(filepath.Join(c.dir, "output"))
	return fmt.Errorf("%s: %w\n%s", c.name, err, said[max(len(said)-2000, 0):])
}
