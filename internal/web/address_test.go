package web

import (
	"strings"
	"testing"
)

func TestOnlyPublicHostsArePassedOn(t *testing.T) {
	for want, hosts := range map[bool]string{
		true: `example.org example.org. 例子.中国 local.example.org 100.63.255.255 100.128.0.0 198.17.255.255 198.20.0.0 223.255.255.254
			[2001:200::1] [2606:4700::1] [::ffff:100.128.0.0]`,
		false: `100.64.0.0 100.127.255.255 100.64.0.1:8080 100.64.0.1. 10.0.0.1 172.16.0.1 192.168.0.1 169.254.0.1 127.0.0.1 0.1.2.3
			192.0.0.8 192.0.2.1 192.88.99.1 198.18.0.1 198.19.255.255 198.51.100.1 203.0.113.1 224.0.0.1 240.0.0.1 255.255.255.255
			[::] [::1] [fd00::1] [fe80::1] [fec0::1] [ff02::1] [100::1] [2001:db8::1] [3fff::1] [2606:4700::1%25eth0]
			[::ffff:100.64.0.1] [::100.64.0.1] [64:ff9b::6440:1] [2002:6440:1::] [2001::1]
			1681915905 0x64400001 0144.0100.0.1 100.64.1 １００。６４。０。１
			localhost a.localhost a.ＬＯＣＡＬ db.internal. router.home.arpa nas.lan policy.memroll.svc`,
	} {
		for host := range strings.FieldsSeq(hosts) {
			if _, got := normalURL("http://" + host + "/page"); got != want {
				t.Errorf("%s is passed on: %v", host, got)
			}
		}
	}
}
