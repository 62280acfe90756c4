// The names of a program's __constant__ and __device__ variables, from the symbol tables of its cubins.
#include "cuda_api.h"

#include <elf.h>
#include <pthread.h>
#include <string.h>

enum { MAX_NAMES = 1024, CUDA_OBJECT = 13 };

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static const char *names[MAX_NAMES + 1];

const char *variable_name(unsigned number) { return __atomic_load_n(&names[number], __ATOMIC_ACQUIRE); }

static void note(const char *name) {
    if (name[0] == '$' || name[0] == '.' || !strncmp(name, "__", 2) || is_a_librarys(name)) return;  // the compiler's own
    pthread_mutex_lock(&lock);
    unsigned at = 0;
    while (names[at] && strcmp(names[at], name)) at++;
    if (!names[at] && at < MAX_NAMES) __atomic_store_n(&names[at], strdup(name), __ATOMIC_RELEASE);
    pthread_mutex_unlock(&lock);
}

// False if that lies outside the cubin. It copies, as a cubin need not be aligned.
static bool take(const Module *module, uint64_t offset, void *into, size_t size) {
    return offset <= module->size && size <= module->size - offset && memcpy(into, module->cubin + offset, size);
}

static bool take_section(const Module *module, const Elf64_Ehdr *file, unsigned number, Elf64_Shdr *into) {
    return number < file->e_shnum && take(module, file->e_shoff + number * sizeof *into, into, sizeof *into);
}

static const char *text_at(const Module *module, const Elf64_Shdr *strings, uint32_t at) {
    uint64_t offset = strings->sh_offset + at;
    return offset < module->size && memchr(module->cubin + offset, 0, module->size - offset) ? module->cubin + offset : "";
}

static bool holds_variables(const char *section) { return !strcmp(section, ".nv.constant3") || !strncmp(section, ".nv.global", 10); }

void note_variables(const Module *module) {
    Elf64_Ehdr file;
    Elf64_Shdr titles, table, strings, home;
    Elf64_Sym symbol;
    if (!module || !module->cubin || !take(module, 0, &file, sizeof file) || memcmp(file.e_ident, ELFMAG, SELFMAG)) return;
    if (!take_section(module, &file, file.e_shstrndx, &titles)) return;
    for (unsigned number = 0; take_section(module, &file, number, &table); number++) {
        if (table.sh_type != SHT_SYMTAB || !take_section(module, &file, table.sh_link, &strings)) continue;
        for (uint64_t at = 0; at < table.sh_size && take(module, table.sh_offset + at, &symbol, sizeof symbol); at += sizeof symbol) {
            int type = ELF64_ST_TYPE(symbol.st_info);
            if ((type == STT_OBJECT || type == CUDA_OBJECT) && symbol.st_size && take_section(module, &file, symbol.st_shndx, &home) &&
                holds_variables(text_at(module, &titles, home.sh_name)))
                note(text_at(module, &strings, symbol.st_name));
        }
    }
}
