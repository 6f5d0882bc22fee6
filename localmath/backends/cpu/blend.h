/* A choice that is no branch to the compiler. */
LM_INLINE u32 lm_blend_u32(lm_bool chosen, u32 a, u32 b) { return b ^ ((a ^ b) & (0u - chosen)); }
LM_INLINE u64 lm_blend_u64(lm_bool chosen, u64 a, u64 b) { return b ^ ((a ^ b) & (0ull - chosen)); }
