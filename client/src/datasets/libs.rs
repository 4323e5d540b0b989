//! `libs-v0`: C libraries that crates carry, each with a driver from `benchmarks/drivers`.

use optgym_proto::Result;
use optgym_proto::bundle::{Bundle, Run, Unit};

use super::cargo::Package;
use super::{add_file, files_under, first_part, unknown};

pub(super) const NAME: &str = "libs-v0";

/// Lists of files are words. One that ends in `/` is the folder of those after it, and `.c` is left off.
pub(super) struct Library {
    pub name: &'static str,
    pub license: &'static str,
    pub package: Package,
    /// The folder in the crate that all other paths start from.
    root: &'static str,
    /// The files that are benchmarks.
    code: &'static str,
    /// Files that are linked in too, but hold only tables, or code for some processors or builds.
    support: &'static str,
    /// What else is needed, headers aside, with its extension: included C files, and the licence.
    extras: &'static str,
    flags: &'static str,
    /// The driver's source, and what it prints.
    driver: [&'static str; 2],
}

macro_rules! driver {
    ($name:literal) => {
        [driver!($name, ".c"), driver!($name, ".out")]
    };
    ($name:literal, $extension:literal) => {
        include_str!(concat!("../../drivers/", $name, $extension))
    };
}

/// The stem and the path of each file in a list.
fn files(list: &'static str) -> impl Iterator<Item = (&'static str, String)> {
    let mut folder = "";
    list.split_whitespace().filter_map(move |word| {
        if word.ends_with('/') {
            folder = word;
            return None;
        }
        Some((word, format!("{folder}{word}.c")))
    })
}

impl Library {
    /// The linked library, then each of its files.
    pub fn members(&self) -> Vec<String> {
        let each_file = files(self.code).map(|(stem, _)| format!("{}/{stem}", self.name));
        [self.name.to_owned()].into_iter().chain(each_file).collect()
    }

    pub fn provenance(&self) -> String {
        let Package { name, version, sha256 } = self.package;
        format!("{} ({}): the crate {name} {version}, SHA-256 {sha256}", self.name, self.license)
    }

    /// The library and its driver, with the file called `only` to tune, or else all of the library.
    fn bundle(&self, only: Option<&str>) -> Result<Bundle> {
        let root = self.package.install()?.join(self.root);
        let mut bundle = Bundle::default();
        let unit = |source: String, fixed| {
            let mut unit = Unit::new(source);
            unit.flags = self.flags.split_whitespace().map(str::to_owned).collect();
            unit.fixed = fixed;
            unit
        };
        for (stem, path) in files(self.code).chain(files(self.support)) {
            add_file(&mut bundle, &root, &path)?;
            bundle.units.push(unit(path, only.is_some_and(|only| only != stem)));
        }
        let headers = files_under(&root, &["h"])?;
        for path in headers.iter().map(String::as_str).chain(self.extras.split_whitespace()) {
            add_file(&mut bundle, &root, path)?;
        }
        if self.name == "webp" {
            // A configuration that enables nothing is how libwebp is told to leave out SIMD.
            bundle.files.insert("src/webp/config.h".into(), "\n".into());
        }

        let [source, stdout] = ["c", "out"].map(|extension| format!("driver/{}.{extension}", self.name));
        bundle.files.insert("driver/driver.h".into(), driver!("driver", ".h").into());
        bundle.files.insert(source.clone(), self.driver[0].into());
        bundle.files.insert(stdout.clone(), self.driver[1].into());
        bundle.units.push(unit(source, true));
        bundle.link_flags = vec!["-lm".into(), "-pthread".into()];
        let mut run = Run::default();
        run.expected_stdout = Some(stdout);
        bundle.run = Some(run);
        Ok(bundle)
    }
}

/// `member` is a library, such as `zlib`, or one of its files, such as `zlib/deflate`.
pub(super) fn load(member: &str) -> Result<Bundle> {
    let name = first_part(member);
    let library = ALL.iter().find(|library| library.name == name);
    let library = library.ok_or_else(|| unknown("library", name, ALL.iter().map(|library| library.name)))?;
    let members = library.members();
    if !members.iter().any(|known| known == member) {
        return Err(unknown(&format!("{NAME} benchmark"), member, members.iter()));
    }
    library.bundle(member.split_once('/').map(|(_, stem)| stem))
}

pub(super) static ALL: [Library; 12] = [
    Library {
        name: "brotli",
        license: "MIT",
        package: Package {
            name: "brotli-sys",
            version: "0.3.2",
            sha256: "4445dea95f4c2b41cde57cc9fee236ae4dbae88d8fcbdb4750fc1bb5d86aaecd",
        },
        root: "brotli",
        code: "dec/ bit_reader decode huffman state enc/ backward_references backward_references_hq \
            bit_cost block_splitter brotli_bit_stream cluster compress_fragment compress_fragment_two_pass \
            encode entropy_encode histogram literal_cost memory metablock static_dict utf8_util",
        support: "common/ dictionary enc/ dictionary_hash",
        extras: "",
        flags: "-Iinclude",
        driver: driver!("brotli"),
    },
    Library {
        name: "bzip2",
        license: "bzip2-1.0.6",
        package: Package {
            name: "bzip2-sys",
            version: "0.1.13",
            sha256: "225bff33b2141874fe80d71e07d6eec4f85c5c216453dd96388240f96e1acc14",
        },
        root: "bzip2-1.0.8",
        code: "blocksort bzlib compress decompress huffman",
        support: "crctable randtable",
        extras: "LICENSE",
        flags: "-I. -D_FILE_OFFSET_BITS=64",
        driver: driver!("bzip2"),
    },
    Library {
        name: "libdeflate",
        license: "MIT",
        package: Package {
            name: "libdeflate-sys",
            version: "1.27.1",
            sha256: "1be553e65dd566bc924b53a099b6ada959e724965b3599d4414f8e472ef393a0",
        },
        root: "libdeflate",
        code: "lib/ adler32 crc32 deflate_compress deflate_decompress gzip_compress gzip_decompress utils \
            zlib_compress zlib_decompress",
        support: "lib/arm/ cpu_features lib/x86/ cpu_features",
        extras: "COPYING",
        flags: "-I.",
        driver: driver!("libdeflate"),
    },
    Library {
        name: "lua",
        license: "MIT",
        package: Package {
            name: "lua-src",
            version: "551.1.1",
            sha256: "fc850974ab58b3b4bb65ac2415a077861a1c16b087629ee01cd04ccb9c82be61",
        },
        root: "lua-5.4.9",
        code: "lapi lauxlib lbaselib lcode lcorolib ldblib ldebug ldo ldump lfunc lgc linit liolib llex \
            lmathlib lmem loadlib lobject loslib lparser lstate lstring lstrlib ltable ltablib ltm lundump \
            lutf8lib lvm lzio",
        support: "lctype lopcodes",
        extras: "",
        // Lua would take these two seeds from the clock, and no two runs would do the same work.
        flags: "-I. -DLUA_USE_POSIX -Dluai_makeseed(L)=7u -Dl_randomizePivot()=7u",
        driver: driver!("lua"),
    },
    Library {
        name: "lz4",
        license: "BSD-2-Clause",
        package: Package {
            name: "lz4-sys",
            version: "1.11.1",
            sha256: "6bd8c0d6c6ed0cd30b3652886bb8711dc4bb01d637a68105a3d5158039b418e6",
        },
        root: "liblz4/lib",
        code: "lz4 lz4file lz4frame lz4hc xxhash",
        support: "",
        extras: "LICENSE",
        flags: "-I.",
        driver: driver!("lz4"),
    },
    Library {
        name: "lzma",
        license: "LicenseRef-Public-Domain",
        package: Package {
            name: "lzma-sys",
            version: "0.1.20",
            sha256: "5fda04ab3764e6cde78b9974eec4f779acaba7c4e84b36eca3cf77c581b85d27",
        },
        root: "",
        code: "xz-5.2/src/liblzma/check/ check crc32_fast crc64_fast sha256 xz-5.2/src/liblzma/common/ \
            alone_decoder alone_encoder auto_decoder block_buffer_decoder block_buffer_encoder \
            block_decoder block_encoder block_header_decoder block_header_encoder block_util common \
            easy_buffer_encoder easy_decoder_memusage easy_encoder easy_encoder_memusage easy_preset \
            filter_buffer_decoder filter_buffer_encoder filter_common filter_decoder filter_encoder \
            filter_flags_decoder filter_flags_encoder index index_decoder index_encoder index_hash \
            outqueue stream_buffer_decoder stream_buffer_encoder stream_decoder stream_encoder \
            stream_encoder_mt stream_flags_common stream_flags_decoder stream_flags_encoder vli_decoder \
            vli_encoder vli_size xz-5.2/src/liblzma/delta/ delta_common delta_decoder delta_encoder \
            xz-5.2/src/liblzma/lz/ lz_decoder lz_encoder lz_encoder_mf xz-5.2/src/liblzma/lzma/ \
            lzma2_decoder lzma2_encoder lzma_decoder lzma_encoder lzma_encoder_optimum_fast \
            lzma_encoder_optimum_normal lzma_encoder_presets xz-5.2/src/liblzma/simple/ simple_coder \
            simple_decoder simple_encoder sparc x86",
        support: "xz-5.2/src/liblzma/check/ crc32_table crc64_table xz-5.2/src/liblzma/lzma/ fastpos_table \
            xz-5.2/src/liblzma/rangecoder/ price_table",
        extras: "xz-5.2/COPYING",
        flags: "-std=c99 -DNDEBUG -DHAVE_CONFIG_H -I. -Ixz-5.2/src/common -Ixz-5.2/src/liblzma/api \
            -Ixz-5.2/src/liblzma/check -Ixz-5.2/src/liblzma/common -Ixz-5.2/src/liblzma/delta \
            -Ixz-5.2/src/liblzma/lz -Ixz-5.2/src/liblzma/lzma -Ixz-5.2/src/liblzma/rangecoder \
            -Ixz-5.2/src/liblzma/simple",
        driver: driver!("lzma"),
    },
    Library {
        name: "pcre2",
        license: "BSD-3-Clause WITH PCRE2-exception",
        package: Package {
            name: "pcre2-sys",
            version: "0.2.10",
            sha256: "18b9073c1a2549bd409bf4a32c94d903bb1a09bf845bc306ae148897fa0760a4",
        },
        root: "upstream",
        code: "src/ pcre2_auto_possess pcre2_chkdint pcre2_compile pcre2_compile_class pcre2_config \
            pcre2_context pcre2_convert pcre2_dfa_match pcre2_error pcre2_extuni pcre2_find_bracket \
            pcre2_jit_compile pcre2_maketables pcre2_match pcre2_match_data pcre2_newline pcre2_ord2utf \
            pcre2_pattern_info pcre2_script_run pcre2_serialize pcre2_string_utils pcre2_study \
            pcre2_substitute pcre2_substring pcre2_valid_utf pcre2_xclass",
        support: "src/ pcre2_chartables pcre2_tables pcre2_ucd",
        extras: "src/pcre2_jit_match.c src/pcre2_jit_misc.c src/pcre2_ucptables.c",
        flags: "-Iinclude -DHAVE_CONFIG_H -DHAVE_MEMMOVE -DPCRE2_CODE_UNIT_WIDTH=8 -DPCRE2_STATIC \
            -DSUPPORT_UNICODE",
        driver: driver!("pcre2"),
    },
    Library {
        name: "quickjs",
        license: "MIT",
        package: Package {
            name: "libquickjs-sys",
            version: "0.10.0",
            sha256: "9a5ed371d2ba0d9b4e09aebe7a0a90a729b27a83cf603dfdb53ad524f33b7d87",
        },
        root: "embed/quickjs",
        code: "cutils libbf libregexp libunicode quickjs",
        support: "",
        extras: "LICENSE",
        flags: "-I. -D_GNU_SOURCE -DCONFIG_BIGNUM -DCONFIG_VERSION=\"2021-03-27\" -fwrapv",
        driver: driver!("quickjs"),
    },
    Library {
        name: "sqlite",
        license: "blessing",
        package: Package {
            name: "libsqlite3-sys",
            version: "0.41.0",
            sha256: "7afda52a0fe64b054cb7027592478e1121f85e3a81cb767e9920eeb4578572aa",
        },
        root: "sqlite3",
        code: "sqlite3",
        support: "",
        extras: "",
        flags: "-I. -DSQLITE_THREADSAFE=0 -DSQLITE_OMIT_LOAD_EXTENSION",
        driver: driver!("sqlite"),
    },
    Library {
        name: "webp",
        license: "BSD-3-Clause",
        package: Package {
            name: "libwebp-sys",
            version: "0.14.5",
            sha256: "e9f5fb44f18054c7f3ceaab5c75ee33077edc79a25de3420eb8d7efda7b3de0e",
        },
        root: "vendor",
        code: "sharpyuv/ sharpyuv sharpyuv_csp sharpyuv_dsp sharpyuv_gamma src/dec/ alpha_dec buffer_dec \
            frame_dec idec_dec io_dec quant_dec tree_dec vp8_dec vp8l_dec webp_dec src/dsp/ \
            alpha_processing cost dec dec_clip_tables enc filters lossless lossless_enc rescaler ssim \
            upsampling yuv src/enc/ alpha_enc analysis_enc backward_references_cost_enc \
            backward_references_enc config_enc cost_enc filter_enc frame_enc histogram_enc iterator_enc \
            near_lossless_enc picture_csp_enc picture_enc picture_psnr_enc picture_rescale_enc \
            picture_tools_enc predictor_enc quant_enc syntax_enc token_enc tree_enc vp8l_enc webp_enc \
            src/utils/ bit_reader_utils bit_writer_utils color_cache_utils filters_utils \
            huffman_encode_utils huffman_utils palette quant_levels_dec_utils quant_levels_utils \
            random_utils rescaler_utils thread_utils utils",
        support: "sharpyuv/ sharpyuv_cpu src/dsp/ cpu",
        extras: "COPYING PATENTS",
        flags: "-I. -DHAVE_CONFIG_H -ffp-contract=off",
        driver: driver!("webp"),
    },
    Library {
        name: "zlib",
        license: "Zlib",
        package: Package {
            name: "libz-sys",
            version: "1.1.33",
            sha256: "fee3f59f4321dab0c78d828942e7aa09d0bd8ad6e78a501977e6bf3d02938045",
        },
        root: "src/zlib",
        code: "adler32 compress crc32 deflate gzclose gzlib gzread gzwrite infback inffast inflate \
            inftrees trees uncompr zutil",
        support: "",
        extras: "LICENSE",
        flags: "-I. -DHAVE_UNISTD_H",
        driver: driver!("zlib"),
    },
    Library {
        name: "zstd",
        license: "BSD-3-Clause",
        package: Package {
            name: "zstd-sys",
            version: "2.2.1",
            sha256: "f2942abde77c8e89708627091e1001f664c8f50e4979ca99d0d30a4ee5f40127",
        },
        root: "zstd",
        code: "lib/common/ entropy_common error_private fse_decompress pool xxhash zstd_common \
            lib/compress/ fse_compress hist huf_compress zstd_compress zstd_compress_literals \
            zstd_compress_sequences zstd_compress_superblock zstd_double_fast zstd_fast zstd_lazy zstd_ldm \
            zstd_opt zstd_preSplit zstdmt_compress lib/decompress/ huf_decompress zstd_ddict \
            zstd_decompress zstd_decompress_block",
        support: "lib/common/ debug threading",
        extras: "LICENSE",
        flags: "-Ilib -DZSTD_DISABLE_ASM -DZSTD_NO_INTRINSICS -DDYNAMIC_BMI2=0 -DZSTD_NO_INLINE",
        driver: driver!("zstd"),
    },
];
