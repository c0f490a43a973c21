#include "core/sample/sockets.h"

#include "core/clock.h"
#include "core/format.h"

#include <netinet/in.h>
#include <netinet/tcp.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/xattr.h>
#include <unistd.h>

#include <linux/inet_diag.h>
#include <linux/rtnetlink.h>
#include <linux/sock_diag.h>
#include <linux/unix_diag.h>

#define MOST_SOCKETS 16384
#define BURST_NS (20 * NS_PER_MS)
#define FIRST_RETRY_NS NS_PER_MS
#define LONGEST_RETRY_NS NS_PER_SECOND

struct known_socket {
    struct channel_end end;
    int64_t first_ns;
    int64_t expiry_ns; /* of what may yet change, as when a connection is accepted */
};

typedef ARRAY(struct inet_diag_msg) inet_rows;

struct unix_row {
    bool is_found, is_listening, is_datagram;
    uint32_t peer; /* 0 also if it has closed, or has not been accepted yet */
    uint64_t name; /* a hash, or 0 */
};

static void close_diag(struct sockets *sockets)
{
    if (sockets->diag)
        close(sockets->diag - 1);
    sockets->diag = 0;
}

/* The kernel answers within send() and recv(), so this never has to wait. */
static void ask(struct sockets *sockets, const void *request, size_t size, uint16_t flags,
                void (*take)(const struct nlmsghdr *, void *), void *context)
{
    union {
        struct nlmsghdr header;
        char bytes[16 * KIB];
    } message;
    message.header = (struct nlmsghdr){NLMSG_LENGTH(size), SOCK_DIAG_BY_FAMILY, .nlmsg_flags = NLM_F_REQUEST | flags};
    memcpy(message.bytes + NLMSG_HDRLEN, request, size);
    if (!sockets->diag)
        sockets->diag = socket(AF_NETLINK, SOCK_DGRAM | SOCK_CLOEXEC | SOCK_NONBLOCK, NETLINK_SOCK_DIAG) + 1;
    ssize_t left = send(sockets->diag - 1, &message, message.header.nlmsg_len, 0);
    while (left >= 0 && (left = recv(sockets->diag - 1, &message, sizeof message, 0)) > 0) {
        for (const struct nlmsghdr *row = &message.header; NLMSG_OK(row, left); row = NLMSG_NEXT(row, left)) {
            if (row->nlmsg_type == SOCK_DIAG_BY_FAMILY)
                take(row, context);
            if (row->nlmsg_type != SOCK_DIAG_BY_FAMILY || !flags)
                return;
        }
    }
    close_diag(sockets); /* so that the rest of this answer is not taken for the next */
}

static void take_unix_row(const struct nlmsghdr *message, void *context)
{
    const struct unix_diag_msg *fixed = NLMSG_DATA(message);
    struct unix_row *row = context;
    *row = (struct unix_row){true, fixed->udiag_state == TCP_LISTEN, .is_datagram = fixed->udiag_type == SOCK_DGRAM};
    int left = (int)NLMSG_PAYLOAD(message, sizeof *fixed);
    for (const struct rtattr *field = (const void *)(fixed + 1); RTA_OK(field, left); field = RTA_NEXT(field, left)) {
        if (field->rta_type == UNIX_DIAG_PEER)
            memcpy(&row->peer, RTA_DATA(field), sizeof row->peer);
        else if (field->rta_type == UNIX_DIAG_NAME)
            row->name = hash_bytes(RTA_DATA(field), RTA_PAYLOAD(field), 0) | 1;
    }
}

static struct unix_row ask_unix(struct sockets *sockets, uint32_t inode)
{
    struct unix_diag_req request = {AF_UNIX, .udiag_ino = inode, .udiag_show = UDIAG_SHOW_NAME | UDIAG_SHOW_PEER,
                                    .udiag_cookie = {INET_DIAG_NOCOOKIE, INET_DIAG_NOCOOKIE}};
    struct unix_row row = {0};
    if (inode)
        ask(sockets, &request, sizeof request, 0, take_unix_row, &row);
    return row;
}

/* These two return whether the answer is final. An accepted Unix socket has its listener's name. */
static bool describe_unix(struct sockets *sockets, uint32_t inode, struct channel_end *end)
{
    struct unix_row own = ask_unix(sockets, inode), peer = ask_unix(sockets, own.peer);
    end->gives[0] = channel_key(KEY_UNIX_SOCKET, inode);
    if ((end->is_listening = own.is_listening)) {
        end->needs[0] = channel_key(KEY_CLIENT, own.name);
        end->needs[1] = channel_key(KEY_CLIENT, 0);
        return true;
    }
    end->is_accepted = own.name && !own.is_datagram && !peer.name;
    end->needs[0] = own.peer ? channel_key(KEY_UNIX_SOCKET, own.peer) : channel_key(KEY_ANYONE, 0);
    if (!own.name && (peer.name || !own.peer))
        end->gives[1] = channel_key(KEY_CLIENT, peer.name);
    return own.peer;
}

/* Addresses of IPv4 get their form in IPv6, since the two ends of a connection may differ in family. */
static void take_inet_row(const struct nlmsghdr *message, void *rows)
{
    struct inet_diag_msg row = *(const struct inet_diag_msg *)NLMSG_DATA(message);
    uint32_t *addresses[] = {row.id.idiag_src, row.id.idiag_dst};
    for (size_t index = 0; row.idiag_family == AF_INET && index < COUNT_OF(addresses); index++)
        memcpy(addresses[index], (uint32_t[]){0, 0, htonl(0xffff), *addresses[index]}, sizeof row.id.idiag_src);
    if (row.idiag_inode && ((inet_rows *)rows)->count < MOST_SOCKETS)
        *array_push((inet_rows *)rows) = row;
}

static uint64_t connection_key(const uint32_t *own, uint16_t own_port, const uint32_t *peer, uint16_t peer_port)
{
    const size_t size = sizeof(struct in6_addr);
    return channel_key(KEY_CONNECTION, hash_bytes(peer, size, hash_bytes(own, size, key_of_pair(own_port, peer_port))));
}

static bool has_local_peer(const struct inet_diag_sockid *id)
{
    return memcmp(id->idiag_src, id->idiag_dst, sizeof id->idiag_src) == 0 ||
           (id->idiag_dst[2] == htonl(0xffff) && ntohl(id->idiag_dst[3]) >> IN_CLASSA_NSHIFT == IN_LOOPBACKNET);
}

static void describe_udp(const struct inet_diag_sockid *id, struct channel_end *end)
{
    end->gives[0] = channel_key(KEY_UDP_PORT, id->idiag_sport);
    if (!id->idiag_dport) {
        end->needs[0] = channel_key(KEY_UDP_SENDER, id->idiag_sport);
        end->needs[1] = end->gives[1] = channel_key(KEY_UDP_SENDER, 0);
    } else if (has_local_peer(id)) {
        end->needs[0] = channel_key(KEY_UDP_PORT, id->idiag_dport);
        end->gives[1] = channel_key(KEY_UDP_SENDER, id->idiag_dport);
    }
}

static bool describe_tcp(const struct inet_diag_msg *own, const inet_rows *rows, struct channel_end *end)
{
    const struct inet_diag_sockid *id = &own->id;
    if ((end->is_listening = own->idiag_state == TCP_LISTEN)) {
        end->gives[0] = channel_key(KEY_LISTENER, id->idiag_sport);
        end->needs[0] = channel_key(KEY_CLIENT, id->idiag_sport);
        return true;
    }
    bool peer_is_held = false;
    array_each (row, rows) {
        end->is_accepted |= row->idiag_state == TCP_LISTEN && row->id.idiag_sport == id->idiag_sport;
        peer_is_held |= row->id.idiag_sport == id->idiag_dport && row->id.idiag_dport == id->idiag_sport;
    }
    if (!has_local_peer(id))
        return true;
    end->gives[0] = connection_key(id->idiag_src, id->idiag_sport, id->idiag_dst, id->idiag_dport);
    end->needs[0] = connection_key(id->idiag_dst, id->idiag_dport, id->idiag_src, id->idiag_sport);
    if (end->is_accepted)
        return true;
    end->gives[1] = channel_key(KEY_CLIENT, id->idiag_dport);
    if (!peer_is_held)
        end->needs[1] = channel_key(KEY_LISTENER, id->idiag_dport);
    return peer_is_held;
}

/* These cannot be asked for by inode, so all are listed, which takes about 0.3 ms. */
static bool describe_inet(struct sockets *sockets, uint8_t protocol, uint32_t inode, struct channel_end *end)
{
    inet_rows rows = {0};
    struct inet_diag_req_v2 request = {AF_INET, protocol,
                                       .idiag_states = ((2U << TCP_CLOSING) - 1) & ~(1U << TCP_TIME_WAIT)};
    ask(sockets, &request, sizeof request, NLM_F_DUMP, take_inet_row, &rows);
    request.sdiag_family = AF_INET6;
    ask(sockets, &request, sizeof request, NLM_F_DUMP, take_inet_row, &rows);
    bool is_final = false;
    array_each (row, &rows) {
        if (row->idiag_inode == inode && protocol == IPPROTO_TCP)
            is_final = describe_tcp(row, &rows, end);
        else if (row->idiag_inode == inode)
            describe_udp(&row->id, end);
    }
    array_free(&rows);
    return is_final;
}

struct channel_end socket_describe(struct sockets *sockets, const char *link, uint64_t inode)
{
    if (sockets->by_inode.count >= MOST_SOCKETS)
        map_free(&sockets->by_inode);
    struct known_socket *known = map_add(&sockets->by_inode, inode, sizeof *known);
    int64_t now_ns = clock_ns(CLOCK_MONOTONIC);
    char protocol[32] = "";
    known->end.is_socket = true;
    if (now_ns < known->expiry_ns || getxattr(link, "system.sockprotoname", protocol, sizeof protocol - 1) <= 0)
        return known->end;
    bool is_final = true, is_tcp = strncmp(protocol, "TCP", 3) == 0;
    struct channel_end end = {.is_socket = true};
    if (strncmp(protocol, "UNIX", 4) == 0) {
        is_final = describe_unix(sockets, (uint32_t)inode, &end);
    } else if (is_tcp || strncmp(protocol, "UDP", 3) == 0) {
        if (!budget_allows(&sockets->budget, now_ns, BURST_NS))
            return known->end;
        int64_t cpu_ns = clock_ns(CLOCK_THREAD_CPUTIME_ID);
        is_final = describe_inet(sockets, is_tcp ? IPPROTO_TCP : IPPROTO_UDP, (uint32_t)inode, &end);
        budget_spend(&sockets->budget, now_ns, clock_ns(CLOCK_THREAD_CPUTIME_ID) - cpu_ns);
    }
    /* The longer that a socket has stayed unsettled, the less often it is looked at. */
    int64_t first_ns = known->first_ns ? known->first_ns : now_ns;
    int64_t retry_ns = MIN(FIRST_RETRY_NS + now_ns - first_ns, LONGEST_RETRY_NS);
    *known = (struct known_socket){end, first_ns, is_final ? INT64_MAX : now_ns + retry_ns};
    return end;
}

void sockets_free(struct sockets *sockets)
{
    close_diag(sockets);
    map_free(&sockets->by_inode);
}
