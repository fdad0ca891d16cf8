// Sends messages to a viewer. This is native because importing _socket would change sys.modules.
// The GIL is held throughout, so Python code that closes all descriptors never finds one of these
// open.

#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include <cerrno>
#include <cstddef>
#include <cstring>
#include <string_view>

#include "lifecycle/leases.h"
#include "module_parts.h"

namespace opprof {
namespace {

// These functions return false with errno set.

// Never blocks: a stalled viewer finds the connection in its backlog later.
bool connect_to(int connection, std::string_view name, uid_t uid, pid_t& pid) {
  sockaddr_un address{};
  address.sun_family = AF_UNIX;
  const size_t length = 1 + name.copy(address.sun_path + 1, sizeof address.sun_path - 1);
  const auto size = static_cast<socklen_t>(offsetof(sockaddr_un, sun_path) + length);
  if (connect(connection, reinterpret_cast<sockaddr*>(&address), size) != 0) return false;

  ucred peer{};
  socklen_t peer_size = sizeof peer;
  if (getsockopt(connection, SOL_SOCKET, SO_PEERCRED, &peer, &peer_size) != 0) return false;
  // Once the viewer is gone, another user may take its address.
  if (peer.uid != uid && peer.uid != geteuid()) {
    errno = ECONNREFUSED;
    return false;
  }
  pid = peer.pid;
  return true;
}

bool send_text(int connection, std::string_view text) {
  return text.empty() || send(connection, text.data(), text.size(), MSG_NOSIGNAL) >= 0;
}

bool send_lease(int connection, std::string_view text) {
  const int lease = open_lease();
  if (lease < 0) return false;
  iovec content{const_cast<char*>(text.data()), text.size()};
  alignas(cmsghdr) char control[CMSG_SPACE(sizeof lease)] = {};
  msghdr message{};
  message.msg_iov = &content;
  message.msg_iovlen = 1;
  message.msg_control = control;
  message.msg_controllen = sizeof control;
  cmsghdr* rights = CMSG_FIRSTHDR(&message);
  rights->cmsg_level = SOL_SOCKET;
  rights->cmsg_type = SCM_RIGHTS;
  rights->cmsg_len = CMSG_LEN(sizeof lease);
  memcpy(CMSG_DATA(rights), &lease, sizeof lease);
  const bool was_sent = sendmsg(connection, &message, MSG_NOSIGNAL) >= 0;
  const int cause = errno;
  close(lease);
  errno = cause;
  return was_sent;
}

PyObject* py_send(PyObject*, PyObject* arguments) {
  const char *address, *chars;
  unsigned int uid;
  Py_ssize_t length;
  int with_lease;
  if (!PyArg_ParseTuple(arguments, "sIy#p", &address, &uid, &chars, &length, &with_lease)) {
    return nullptr;
  }
  const std::string_view text(chars, static_cast<size_t>(length));
  const int connection = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
  if (connection < 0) return PyErr_SetFromErrno(PyExc_OSError);
  pid_t pid = 0;
  const bool was_sent = connect_to(connection, address, uid, pid) &&
                        (with_lease ? send_lease(connection, text) : send_text(connection, text));
  PyObject* result = was_sent ? PyLong_FromLong(pid) : PyErr_SetFromErrno(PyExc_OSError);
  close(connection);
  return result;
}

PyObject* py_set_tracer(PyObject*, PyObject* arguments) {
  unsigned long pid;
  if (!PyArg_ParseTuple(arguments, "k", &pid)) return nullptr;
  return PyBool_FromLong(prctl(PR_SET_PTRACER, pid, 0, 0, 0) == 0);
}

PyMethodDef functions[] = {
    {"send", py_send, METH_VARARGS, nullptr},
    {"set_tracer", py_set_tracer, METH_VARARGS, nullptr},
    {},
};

const NativePart part("viewer_socket", functions);

}  // namespace
}  // namespace opprof
