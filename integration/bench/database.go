package main

import (
	"bytes"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"os/user"
	"path/filepath"
	"strconv"
	"syscall"
	"time"

	"github.com/jackc/pgx/v5"
)

// A database is a PostgreSQL on loopback, which syncs. Its settings are stock, but for the number of connections.
// The role "app" is no superuser, and owns the database "app".
type database struct {
	process           *process
	address, password string
	programs, home    string
	account           *syscall.Credential // nil unless this program is root, as which PostgreSQL refuses to run
	superuser         *pgx.Conn
}

func (t *trial) database(ctx context.Context) (_ *database, err error) {
	d := &database{password: rand.Text(), home: t.newPath("postgres")}
	if d.programs, err = postgresPrograms(); err != nil {
		return nil, err
	}
	secret := filepath.Join(d.home, "password")
	if err := errors.Join(os.Mkdir(d.home, 0o700), os.WriteFile(secret, []byte(d.password), 0o600)); err != nil {
		return nil, err
	}
	if os.Geteuid() == 0 {
		if d.account, err = plainAccount(); err != nil {
			return nil, err
		}
		uid, gid := int(d.account.Uid), int(d.account.Gid)
		if err := errors.Join(os.Chmod(t.dir, 0o711), os.Chown(d.home, uid, gid), os.Chown(secret, uid, gid)); err != nil {
			return nil, err
		}
	}
	if err := d.run(ctx, t, "initdb", "--auth=scram-sha-256", "--pwfile", secret, "-U", "postgres", "--no-locale", "-E", "UTF8", "primary"); err != nil {
		return nil, err
	}
	if d.process, d.address, err = d.serve(ctx, t, "primary"); err != nil {
		return nil, err
	}
	var last error
	err = await(ctx, "PostgreSQL to serve", 20*time.Millisecond, func() (bool, error) {
		if d.process.ended() {
			return false, d.process.failure()
		}
		d.superuser, last = d.connect(ctx, t, "postgres", "postgres")
		return last == nil, nil
	})
	if err != nil {
		return nil, errors.Join(err, last)
	}
	if err := d.execute(ctx, "create role app login password '"+d.password+"'", "create database app owner app"); err != nil {
		return nil, err
	}
	d.superuser, err = d.connect(ctx, t, "postgres", "app")
	return d, err
}

// postgresPrograms returns the directory of initdb: the one on the PATH, or else Debian's.
func postgresPrograms() (string, error) {
	path, err := exec.LookPath("initdb")
	if err != nil {
		found, _ := filepath.Glob("/usr/lib/postgresql/*/bin/initdb") // The pattern is sound.
		if len(found) == 0 {
			return "", fmt.Errorf("this needs PostgreSQL, which `make bench` fetches: %w", err)
		}
		path = found[len(found)-1]
	}
	path, err = filepath.EvalSymlinks(path)
	return filepath.Dir(path), err
}

func plainAccount() (*syscall.Credential, error) {
	u, err := user.Lookup("postgres")
	if err != nil {
		if u, err = user.Lookup("nobody"); err != nil {
			return nil, err
		}
	}
	var account syscall.Credential
	_, err = fmt.Sscan(u.Uid+" "+u.Gid, &account.Uid, &account.Gid)
	return &account, err
}

func (d *database) start(t *trial, program string, args ...string) (*process, error) {
	cmd := exec.Command(filepath.Join(d.programs, program), args...)
	cmd.Dir, cmd.SysProcAttr = d.home, &syscall.SysProcAttr{Credential: d.account}
	return t.start(program, cmd)
}

// run runs one of PostgreSQL's programs to its end.
func (d *database) run(ctx context.Context, t *trial, program string, args ...string) error {
	p, err := d.start(t, program, args...)
	if err != nil {
		return err
	}
	if err = p.wait(ctx); err == nil && p.err != nil {
		err = p.failure()
	}
	return err
}

func (d *database) serve(ctx context.Context, t *trial, data string) (_ *process, address string, _ error) {
	free, err := freeAddresses(ctx, 1)
	if err != nil {
		return nil, "", err
	}
	host, port, _ := net.SplitHostPort(free[0])
	// The upserts alone take 64 of the stock 100 connections.
	p, err := d.start(t, "postgres", "-D", data, "-h", host, "-p", port, "-k", "", "-c", "max_connections=200")
	if err != nil {
		return nil, "", err
	}
	t.cleanup(func() { // SIGKILL would leave its shared memory behind.
		p.signal(syscall.SIGQUIT)
		<-p.exited
	})
	return p, free[0], nil
}

func (d *database) urlOf(role, address, name string) string {
	return fmt.Sprintf("postgres://%s:%s@%s/%s?sslmode=disable", role, d.password, address, name)
}

// url is what --store takes.
func (d *database) url() string { return d.urlOf("app", d.address, "app") }

func (d *database) connect(ctx context.Context, t *trial, role, name string) (*pgx.Conn, error) {
	conn, err := pgx.Connect(ctx, d.urlOf(role, d.address, name))
	if err == nil {
		t.cleanup(func() { _ = conn.Close(ctx) }) // Nothing is in flight.
	}
	return conn, err
}

// execute runs statements as the superuser, each by itself.
func (d *database) execute(ctx context.Context, statements ...string) error {
	for _, statement := range statements {
		if _, err := d.superuser.Exec(ctx, statement); err != nil {
			return err
		}
	}
	return nil
}

// addStandby returns once every commit waits for a standby, which shares the primary's disk and cores.
func (d *database) addStandby(ctx context.Context, t *trial) error {
	if err := d.run(ctx, t, "pg_basebackup", "-d", d.urlOf("postgres", d.address, "postgres"), "-c", "fast", "-R", "-D", "standby"); err != nil {
		return err
	}
	standby, _, err := d.serve(ctx, t, "standby")
	if err == nil {
		err = d.execute(ctx, "alter system set synchronous_standby_names = '*'", "select pg_reload_conf()")
	}
	if err != nil {
		return err
	}
	return await(ctx, "the standby to be synchronous", 20*time.Millisecond, func() (ready bool, err error) {
		if standby.ended() {
			return false, standby.failure()
		}
		err = d.superuser.QueryRow(ctx, "select exists (select from pg_stat_replication where sync_state = 'sync' and state = 'streaming')").Scan(&ready)
		return ready, err
	})
}

// bytes returns the size of the database "app", without the write-ahead log.
func (d *database) bytes(ctx context.Context) (size float64, err error) {
	err = d.superuser.QueryRow(ctx, "select pg_database_size('app')::float8").Scan(&size)
	return size, err
}

// cpuSeconds returns the processor time of all the primary's processes so far. Those that have ended, as
// autovacuum's workers do, are in their parent's count.
func (d *database) cpuSeconds() (float64, error) {
	const parentField, userField, ticksASecond = 1, 11, 100 // counting from the field after the program's name
	paths, err := filepath.Glob("/proc/[0-9]*/stat")
	pid, ticks := strconv.Itoa(d.process.cmd.Process.Pid), 0
	for _, path := range paths {
		stat, _ := os.ReadFile(path) // It fails only for a process that has just ended.
		fields := bytes.Fields(stat[bytes.LastIndexByte(stat, ')')+1:])
		if len(fields) == 0 || path != "/proc/"+pid+"/stat" && string(fields[parentField]) != pid {
			continue
		}
		for _, field := range fields[userField:][:4] { // user and system, its own and its ended children's
			n, fieldErr := strconv.Atoi(string(field))
			ticks, err = ticks+n, errors.Join(err, fieldErr)
		}
	}
	return float64(ticks) / ticksASecond, err
}
